/* tests/bench/load.c: a closed-loop HTTP load generator that can enter a proxy by CONNECT.
 *
 * It warms its connections, prints how many requests that took, and starts on a line of input, so
 * that the caller can measure the load alone. It ends by printing its counts as JSON. */
#include "tests/bench/load.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <nghttp2/nghttp2.h>
#include <openssl/err.h>

#define MAX_CONNECTIONS 256
#define MAX_REQUESTS 100000
#define STALL_MS 30000
#define WARM_UP_NS 200000000

static const char usage[] =
    "usage: load [-t CA_FILE] [-p PROXY_AUTHORIZATION] [-m reconnect|resume|http2] [-s STREAMS]\n"
    "            PORT HOST REQUESTS CONNECTIONS MILLISECONDS\n"
    "REQUESTS is a file of lines to take in turn: AUTHORIZATION, tab, PATH[, tab, JSON to POST]";

struct run {
    struct load load;
    uint64_t duration_ns;
    size_t count;
    struct connection connections[MAX_CONNECTIONS];
};

_Noreturn void die(const char *problem, const char *detail)
{
    fprintf(stderr, "load: %s%s\n", problem, detail);
    ERR_print_errors_fp(stderr);
    exit(1);
}

uint64_t now_ns(void)
{
    struct timespec now;

    if (clock_gettime(CLOCK_MONOTONIC, &now) != 0)
        die("cannot read the clock", "");
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

const struct request *next_request(struct load *load)
{
    return &load->requests[load->next_request++ % load->request_count];
}

bool count_answer(struct load *load, uint64_t sent_ns)
{
    uint64_t now = now_ns();

    load->unanswered--;
    load->latencies_ns[load->answered++ % MAX_SAMPLES] = now - sent_ns;
    return now < load->deadline_ns;
}

static unsigned long parse_number(const char *text, unsigned long max)
{
    char *end;
    unsigned long number = strtoul(text, &end, 10);

    if (*end != '\0' || number == 0 || number > max)
        die("not a number in range: ", text);
    return number;
}

static enum mode parse_mode(const char *text)
{
    if (strcmp(text, "reconnect") == 0)
        return RECONNECT;
    if (strcmp(text, "resume") == 0)
        return RESUME;
    if (strcmp(text, "http2") != 0)
        die(usage, "");
    return HTTP2;
}

/* The request keeps the line. */
static void parse_request(struct request *request, char *line, const char *host)
{
    char body_fields[80] = "";

    line[strcspn(line, "\n")] = '\0';
    request->authorization = strsep(&line, "\t");
    request->path = strsep(&line, "\t");
    request->body = line;
    if (request->path == NULL)
        die(usage, "");
    if (request->body != NULL)
        snprintf(body_fields, sizeof(body_fields),
                 "Content-Type: application/json\r\nContent-Length: %zu\r\n",
                 strlen(request->body));

    int len =
        asprintf(&request->http1,
                 "%s %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: load\r\n"
                 "Accept: application/json\r\nAuthorization: %s\r\n%s\r\n%s",
                 request->body != NULL ? "POST" : "GET", request->path, host,
                 request->authorization, body_fields, request->body != NULL ? request->body : "");
    if (len < 0)
        die("out of memory", "");
    request->http1_len = (size_t)len;
}

static void read_requests(struct load *load, const char *path)
{
    static struct request requests[MAX_REQUESTS];
    FILE *file = fopen(path, "re");

    if (file == NULL)
        die("cannot read ", path);
    load->requests = requests;
    for (;;) {
        char *line = NULL;
        size_t room = 0;
        if (getline(&line, &room, file) < 0) {
            free(line);
            break;
        }
        if (load->request_count == MAX_REQUESTS)
            die("too many requests in ", path);
        parse_request(&requests[load->request_count++], line, load->host);
    }
    if (fclose(file) != 0 || load->request_count == 0)
        die("no requests in ", path);
}

static void parse_options(struct run *run, int argc, char **argv)
{
    struct load *load = &run->load;
    const char *ca_file = NULL;

    load->streams = 1;
    for (int option; (option = getopt(argc, argv, "m:p:s:t:")) != -1;) {
        if (option == 'm')
            load->mode = parse_mode(optarg);
        else if (option == 'p')
            load->proxy_login = optarg;
        else if (option == 's')
            load->streams = parse_number(optarg, MAX_STREAMS);
        else if (option == 't')
            ca_file = optarg;
        else
            die(usage, "");
    }
    if (argc - optind != 5)
        die(usage, "");
    argv += optind;
    load->port = (uint16_t)parse_number(argv[0], UINT16_MAX);
    load->host = argv[1];
    read_requests(load, argv[2]);
    run->count = parse_number(argv[3], MAX_CONNECTIONS);
    run->duration_ns = (uint64_t)parse_number(argv[4], 3600000) * 1000000;
    load->tls = ca_file != NULL ? wire_context(ca_file, load->mode) : NULL;
}

/* Every connection makes at least one request, and none is left unanswered. */
static void run_until(struct run *run, uint64_t deadline_ns)
{
    struct load *load = &run->load;
    struct pollfd polls[MAX_CONNECTIONS];

    load->deadline_ns = deadline_ns;
    load->answered = load->body_bytes = load->resumed = 0;
    for (size_t i = 0; i < run->count; i++)
        (load->mode == HTTP2 ? http2_start : http1_start)(&run->connections[i]);
    while (load->unanswered > 0) {
        for (size_t i = 0; i < run->count; i++)
            polls[i] = (struct pollfd){ run->connections[i].wire.fd, POLLIN, 0 };
        if (poll(polls, run->count, STALL_MS) <= 0)
            die("the server has stalled", "");
        for (size_t i = 0; i < run->count; i++) {
            if (polls[i].revents != 0)
                (load->mode == HTTP2 ? http2_readable : http1_readable)(&run->connections[i]);
        }
    }
}

static int compare_u64(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

    return (a > b) - (a < b);
}

static void report(struct load *load, uint64_t elapsed_ns)
{
    size_t samples = load->answered < MAX_SAMPLES ? (size_t)load->answered : MAX_SAMPLES;

    qsort(load->latencies_ns, samples, sizeof(load->latencies_ns[0]), compare_u64);
    printf("{\"requests\": %" PRIu64 ", \"resumed\": %" PRIu64 ", \"body_bytes\": %" PRIu64
           ", \"elapsed_ns\": %" PRIu64 ", \"median_ns\": %" PRIu64 "}\n",
           load->answered, load->resumed, load->body_bytes, elapsed_ns,
           load->latencies_ns[samples / 2]);
}

int main(int argc, char **argv)
{
    static struct run run;

    parse_options(&run, argc, argv);
    for (size_t i = 0; i < run.count; i++)
        run.connections[i].load = &run.load;
    run_until(&run, now_ns() + WARM_UP_NS);

    if (printf("%" PRIu64 "\n", run.load.answered) < 0 || fflush(stdout) != 0 || getchar() == EOF)
        die("the caller has gone", "");
    uint64_t start_ns = now_ns();
    run_until(&run, start_ns + run.duration_ns);
    report(&run.load, now_ns() - start_ns);

    for (size_t i = 0; i < run.count; i++) {
        nghttp2_session_del(run.connections[i].http2);
        wire_close(&run.connections[i].wire);
        SSL_SESSION_free(run.connections[i].wire.session);
    }
    SSL_CTX_free(run.load.tls);
    return 0;
}
