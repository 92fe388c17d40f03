#include "clients/cli/call.h"

#include <inttypes.h>
#include <stdlib.h>

#include "clients/cli/unknown.h"
#include "common/clock.h"
#include "common/encoding.h"
#include "common/policy/limits.h"

static bool check_choice(const struct flag *flag, struct slice text, struct err *err)
{
    struct slice choices = slice_of(flag->value);

    if (!slice_has(choices, '|'))
        return true;
    while (choices.len) {
        if (slice_equal(slice_take_until(&choices, '|'), text))
            return true;
    }
    return fail(err, &ERR_USAGE, "--%s takes %s", flag->name, flag->value);
}

static bool parse_number(struct given_flag *given, struct err *err)
{
    uint64_t number, most = given->flag->type == FLAG_SEQ ? INT64_MAX : INT32_MAX;

    if (!slice_to_u64(slice_of(given->text), most, &number) || number == 0)
        return fail(err, &ERR_USAGE, "--%s takes a whole number from 1 to %" PRIu64,
                    given->flag->name, most);
    given->number = (int64_t)number;
    return true;
}

static bool parse_duration(struct given_flag *given, struct err *err)
{
    int64_t ms;

    if (!duration_parse(slice_of(given->text), &ms, err) || ms % SECOND_MS != 0 ||
        (ms == 0 && given->flag->type != FLAG_DELAY))
        return fail(err, &ERR_USAGE, "--%s takes a duration in whole seconds, as in 90s, 15m or 7d",
                    given->flag->name);
    given->number = ms / SECOND_MS;
    return true;
}

static bool parse_time(struct given_flag *given, struct err *err)
{
    int64_t ago;

    if (duration_parse(slice_of(given->text), &ago, err))
        given->number = clock_wall_ms() - ago;
    else if (!time_parse(slice_of(given->text), &given->number, err))
        return fail(err, &ERR_USAGE,
                    "--%s takes a duration ago or a time, as in 2h, 2026-01-02 or "
                    "2026-01-02T15:04:05Z",
                    given->flag->name);
    return true;
}

static bool check_rate(const struct given_flag *given, struct err *err)
{
    struct rate rate;

    return rate_parse(slice_of(given->text), &rate, err) ||
           fail(err, &ERR_USAGE, "--%s takes a rate, as in 10/s, 60/min, 1000/hour or 10/30s",
                given->flag->name);
}

static bool parse_value(struct given_flag *given, struct err *err)
{
    const struct flag *flag = given->flag;

    /* An unset shell variable must not quietly drop a filter or a rule. */
    if (!given->text || !given->text[0])
        return fail(err, &ERR_USAGE, "--%s needs a value: %s", flag->name, flag->value);
    if (!utf8_is_valid(slice_of(given->text)))
        return fail(err, &ERR_USAGE, "the value of --%s is not UTF-8", flag->name);
    switch (flag->type) {
    case FLAG_NUMBER:
    case FLAG_SEQ:
        return parse_number(given, err);
    case FLAG_DURATION:
    case FLAG_DELAY:
        return parse_duration(given, err);
    case FLAG_TIME:
        return parse_time(given, err);
    case FLAG_RATE:
        return check_rate(given, err);
    default:
        return check_choice(flag, slice_of(given->text), err);
    }
}

/* Consumes the flag at **words, and the next word if that is its value. */
static bool take_flag(struct call *call, char *const **words, struct err *err)
{
    const char *word = *(*words)++;
    const char *equals = strchr(word, '=');
    struct slice spelling = slice_head(slice_of(word), strcspn(word, "="));
    struct slice name = spelling;
    struct given_flag given = { .text = equals ? equals + 1 : NULL };

    if (slice_take_prefix(&name, S("--"))) {
        given.flag = flag_find(call->command->flags, name);
        if (!given.flag)
            given.flag = flag_find(common_flags, name);
    }
    if (!given.flag)
        return refuse_unknown_flag(call->command, spelling, err);

    if (given.flag->type == FLAG_SWITCH) {
        if (equals)
            return fail(err, &ERR_USAGE, "--%s takes no value", given.flag->name);
    } else {
        if (given.flag->type != FLAG_LIST && call_flag(call, given.flag->name))
            return fail(err, &ERR_USAGE, "--%s was given twice", given.flag->name);
        if (!equals && **words && !slice_starts(slice_of(**words), S("--")))
            given.text = *(*words)++;
        if (!parse_value(&given, err))
            return false;
    }
    call->flags[call->flag_count++] = given;
    return true;
}

static bool take_argument(struct call *call, const char *word, struct err *err)
{
    const struct command *command = call->command;

    for (size_t i = 0; i < COMMAND_MAX_ARGUMENTS && command->arguments[i]; i++) {
        if (call->arguments[i])
            continue;
        if (!word[0] || !utf8_is_valid(slice_of(word)))
            return fail(err, &ERR_USAGE, "%s is empty or not UTF-8", command->arguments[i]);
        call->arguments[i] = word;
        return true;
    }
    err_set(err, &ERR_USAGE, "'%s' was given an argument too many", command->name);
    return command->stray_hint ? fail_hint(err, "%s", command->stray_hint) : false;
}

static bool check_complete(const struct call *call, struct err *err)
{
    const struct command *command = call->command;

    for (size_t i = 0; i < COMMAND_MAX_ARGUMENTS && command->arguments[i]; i++) {
        if (!call->arguments[i] && command->arguments[i][0] != '[')
            return fail(err, &ERR_USAGE, "'%s' needs %s", command->name, command->arguments[i]);
    }
    for (const struct flag *flag = command->flags; flag && flag->name; flag++) {
        if (flag->required && !call_flag(call, flag->name))
            return fail(err, &ERR_USAGE, "'%s' needs --%s %s", command->name, flag->name,
                        flag->value);
    }
    if (command->rest && !call->rest)
        return fail(err, &ERR_USAGE, "'%s' needs %s", command->name, command->rest);
    return true;
}

bool call_parse(const struct command *command, char *const *words, struct call *out,
                struct err *err)
{
    size_t word_count = 0;
    bool flags_ended = false;

    while (words[word_count])
        word_count++;
    *out = (struct call){ .command = command, .flags = calloc(word_count + 1, sizeof *out->flags) };
    if (!out->flags)
        return fail_memory(err);

    while (*words && !out->rest) {
        if (flags_ended || (*words)[0] != '-' || !(*words)[1]) {
            if (command->rest)
                out->rest = words;
            else if (!take_argument(out, *words++, err))
                return false;
        } else if (strcmp(*words, "--") == 0) {
            flags_ended = true;
            words++;
        } else if (strcmp(*words, "--help") == 0 || strcmp(*words, "-h") == 0) {
            out->help = true;
            return true;
        } else if (!take_flag(out, &words, err)) {
            return false;
        }
    }
    out->json = call_flag(out, "json") != NULL;
    return check_complete(out, err);
}

bool call_add_flag(struct call *call, const struct flag *flag, const char *text, struct err *err)
{
    struct given_flag given = { .flag = flag, .text = text };
    struct given_flag *flags = reallocarray(call->flags, call->flag_count + 1, sizeof *flags);

    if (!flags)
        return fail_memory(err);
    call->flags = flags;
    if (flag->type != FLAG_SWITCH && !parse_value(&given, err))
        return false;
    memmove(flags + call->added_count + 1, flags + call->added_count,
            (call->flag_count++ - call->added_count) * sizeof *flags);
    flags[call->added_count++] = given;
    return true;
}

void call_free(struct call *call)
{
    free(call->flags);
    *call = (struct call){ 0 };
}

const struct given_flag *call_flag(const struct call *call, const char *name)
{
    for (size_t i = 0; i < call->flag_count; i++) {
        if (flag_is(&call->flags[i], name))
            return &call->flags[i];
    }
    return NULL;
}

const char *call_text(const struct call *call, const char *name)
{
    const struct given_flag *given = call_flag(call, name);

    return given ? given->text : NULL;
}

bool call_has(const struct call *call, const char *name, const char *text)
{
    for (size_t i = 0; i < call->flag_count; i++) {
        if (flag_is(&call->flags[i], name) && strcmp(call->flags[i].text, text) == 0)
            return true;
    }
    return false;
}

bool member_set(json_t *object, const char *key, json_t *value, struct err *err)
{
    return json_object_set_new(object, key, value) == 0 || fail_memory(err);
}

bool member_append(json_t *object, const char *key, json_t *value, struct err *err)
{
    if (!json_object_get(object, key) && !member_set(object, key, json_array(), err)) {
        json_decref(value);
        return false;
    }
    return json_array_append_new(json_object_get(object, key), value) == 0 || fail_memory(err);
}

static bool add_member(json_t *object, const struct given_flag *given, struct err *err)
{
    const char *key = given->flag->key;
    char time[TIME_TEXT_SIZE];

    switch (given->flag->type) {
    case FLAG_LIST:
        return member_append(object, key, json_string(given->text), err);
    case FLAG_NUMBER:
    case FLAG_SEQ:
    case FLAG_DURATION:
    case FLAG_DELAY:
        return member_set(object, key, json_integer(given->number), err);
    case FLAG_TIME:
        time_format(given->number, time);
        return member_set(object, key, json_string(time), err);
    default:
        return member_set(object, key, json_string(given->text), err);
    }
}

bool call_members(const struct call *call, json_t **out, struct err *err)
{
    *out = json_object();
    if (!*out)
        return fail_memory(err);
    for (size_t i = 0; i < call->flag_count; i++) {
        if (call->flags[i].flag->key && !add_member(*out, &call->flags[i], err)) {
            json_release(out);
            return false;
        }
    }
    return true;
}
