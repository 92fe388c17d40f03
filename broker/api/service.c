/* The broker itself: its state and its presets. */
#include <unistd.h>

#include "broker/api/handlers.h"
#include "broker/ca_watch.h"
#include "broker/monitor/monitor.h"
#include "broker/presets.h"
#include "broker/redact.h"
#include "broker/supervisor.h"
#include "common/safeguards.h"

static json_t *pids_of(const struct lease_status *injector)
{
    json_t *pids = json_pack("[i]", (int)getpid());

    if (injector->pid)
        json_append(&pids, json_integer(injector->pid));
    return pids;
}

static json_t *warnings_of(const struct broker *broker)
{
    json_t *warnings = json_array();

    safeguards_warn(broker->injector_lacks, "injector", &warnings);
    safeguards_warn(safeguards_lacking(), "broker", &warnings);
    return warnings;
}

bool status_show(struct call *call, struct err *err)
{
    const struct broker *broker = call->broker;
    struct lease_status injector;

    lease_status(broker->lease, &injector);
    const char *problem = monitor_problem(broker, &injector);
    const char *advertised =
        broker->config.injector.serves ? NULL : broker->config.injector.advertise_url;
    bool healthy = !problem;
    json_t *status = json_pack(
        "{ss ss ss? sI ss? so so sb so}", "version", LOCUM_VERSION, "proxy_url",
        advertised ? advertised : broker->proxy_url, "link_url",
        broker->link_url[0] ? broker->link_url : NULL, "injectors", (json_int_t)injector.injectors,
        "api_url", broker->api_url[0] ? broker->api_url : NULL, "ca_file",
        redact_to_json(slice_of(broker->paths.ca_file)), "pids", pids_of(&injector), "healthy",
        healthy, "problem", healthy ? json_null() : redact_to_json(slice_of(problem)));
    if (json_object_set_new(status, "ca", ca_watch_view(broker->ca_watch)) != 0 ||
        json_object_set_new(status, "warnings", warnings_of(broker)) != 0)
        json_release(&status);
    if (broker->local_proxy_url[0] &&
        json_object_set_new(status, "local_proxy_url", json_string(broker->local_proxy_url)) != 0)
        json_release(&status);
    return call_reply(call, 200, status, err);
}

bool broker_stop(struct call *call, struct err *err)
{
    struct lease_status injector;

    lease_status(call->broker->lease, &injector);
    if (!call_reply(call, 200, json_pack("{so}", "pids", pids_of(&injector)), err))
        return false;
    log_line(LOG_INFO, "%s asked the broker to stop%s%s", call->actor.name,
             call->actor.reason ? ": " : "", call->actor.reason ? call->actor.reason : "");
    supervisor_request_stop();
    return true;
}

static json_t *preset_view(const struct preset *preset)
{
    json_t *view = preset->problem
                       ? json_pack("{so so}", "name", redact_to_json(slice_of(preset->name)),
                                   "problem", redact_to_json(slice_of(preset->problem)))
                       : json_deep_copy(preset->document);

    if (preset->file &&
        json_object_set_new(view, "file", redact_to_json(slice_of(preset->file))) != 0)
        json_release(&view);
    return view;
}

bool presets_list(struct call *call, struct err *err)
{
    OWNED(presets_free) struct presets presets = { 0 };
    OWNED(json_release) json_t *items = json_array();

    if (!presets_read(call->broker->paths.config_dir, &presets, err))
        return false;
    for (size_t i = 0; i < presets.count; i++)
        json_append(&items, preset_view(&presets.items[i]));
    return call_reply_page(call, items, err);
}

bool preset_show(struct call *call, struct err *err)
{
    OWNED(presets_free) struct presets presets = { 0 };
    const struct preset *preset = NULL;

    return presets_read(call->broker->paths.config_dir, &presets, err) &&
           presets_need(&presets, call->name, &preset, err) &&
           call_reply(call, 200, preset_view(preset), err);
}
