/* What a command never sees or changes, whatever it was granted. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "clients/view/internal.h"
#include "common/file.h"

#define MOUNTINFO_MAX_LEN (16 * MIB)

static const char *const locum_in_home[] = {
    ".config/locum",
    ".local/share/locum",
    ".local/state/locum",
};

static const char *const xdg_variables[] = { "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME" };

static const char *const locum_programs[] = { "locum", "locum-broker", "locum-injector",
                                              "locum-init" };

static const char *const credentials_in_home[] = {
    ".gnupg",
    ".password-store",
    ".pki",
    ".local/share/keyrings",
    ".local/share/kwalletd",
    ".netrc",
    ".git-credentials",
    ".git-credential-cache",
    ".cache/git/credential",
    ".pgpass",
    ".my.cnf",
    ".Xauthority",
    ".dbus",
    ".1password",
    ".mozilla",
    /* clouds */
    ".aws",
    ".azure",
    ".boto",
    ".s3cfg",
    ".gsutil",
    ".oci",
    ".kube",
    ".minikube",
    ".vault-token",
    ".terraformrc",
    ".terraform.d/credentials.tfrc.json",
    ".pulumi/credentials.json",
    ".databrickscfg",
    ".fly/config.yml",
    /* container engines */
    ".docker",
    ".colima",
    ".lima",
    ".local/share/containers",
    ".local/share/docker",
    /* package registries */
    ".npmrc",
    ".yarnrc.yml",
    ".pypirc",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".gem/credentials",
    ".m2/settings.xml",
    ".gradle/gradle.properties",
    ".cache/huggingface/token",
    ".nvm/versions/node/*/etc/npmrc",
    /* agents */
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".gemini/oauth_creds.json",
};

static const char *const credentials_in_config[] = {
    "gcloud", "gh",         "glab-cli",        "hub",           "doctl",         "rclone",   "op",
    "sops",   "containers", "git/credentials", "helm/registry", "google-chrome", "chromium",
};

static const char *const in_runtime_folder[] = {
    "locum",      "bus",           "systemd", "gnupg",  "keyring",    "gcr",
    "ssh-agent*", "openssh_agent", "docker*", "podman", "containers", "containerd*",
    "buildkit",   "wayland-*",     "at-spi",  "pulse",  "pipewire-*",
};

static const char *const in_system[] = {
    "etc/shadow*",
    "etc/gshadow*",
    "etc/ssl/private",
    "etc/pki/tls/private",
    "etc/ssh/ssh_host_*_key",
    "etc/docker/key.json",
    "etc/kubernetes",
    "etc/rancher",
    "etc/locum",
    "etc/locum-injector",
    "run/locum",
    "run/locum-injector",
    "run/docker*",
    "run/containerd",
    "run/podman",
    "run/crio",
    "run/dbus",
    "run/systemd/private",
    "run/libvirt",
    "run/secrets",
    "var/lib/docker",
    "var/lib/locum",
    "var/lib/locum-injector",
    "var/lib/locum-key",
    "var/lib/lxd",
    "var/snap/lxd/common/lxd",
};

/* Looked for only if the host's /tmp is granted. */
static const char *const in_tmp[] = {
    ".X11-unix", ".ICE-unix", "ssh-*", "tmux-*", "dbus-*", "krb5cc_*", "vscode-*.sock",
};

/* Each names a path, perhaps after a scheme such as unix://. */
static const char *const path_variables[] = {
    "SSH_AUTH_SOCK",
    "GNUPGHOME",
    "XAUTHORITY",
    "DBUS_SESSION_BUS_ADDRESS",
    "DOCKER_HOST",
    "DOCKER_CONFIG",
    "DOCKER_CERT_PATH",
    "CONTAINER_HOST",
    "REGISTRY_AUTH_FILE",
    "KUBECONFIG",
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AZURE_CONFIG_DIR",
    "CLOUDSDK_CONFIG",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "GH_CONFIG_DIR",
    "NETRC",
};

/* The host runs these unasked. They matter only when the home folder is writable. */
static const char *const start_up_files[] = {
    ".profile",        ".bashrc",
    ".bash_profile",   ".bash_login",
    ".bash_logout",    ".bash_aliases",
    ".zshenv",         ".zprofile",
    ".zshrc",          ".zlogin",
    ".config/fish",    ".config/autostart",
    ".config/systemd", ".config/environment.d",
    ".local/bin",      "bin",
};

bool hide_matches(struct view *view, const char *folder, const char *pattern, struct err *err)
{
    OWNED(buf_free) struct buf escaped = BUF(2 * (size_t)PATH_MAX);
    char path[PATH_MAX];
    glob_t found = { 0 };

    if (!strchr(pattern, '*'))
        return !path_join(folder, pattern, path) ||
               plan_hide(&view->plan, path, MISSING_IGNORE, err);
    for (const char *c = folder; *c; c++)
        buf_printf(&escaped, "%s%c", strchr("*?[\\", *c) ? "\\" : "", *c);
    buf_printf(&escaped, "/%s", pattern);

    const char *text = buf_string(&escaped);
    bool ok = (text && glob(text, GLOB_NOSORT, NULL, &found) != GLOB_NOSPACE) || fail_memory(err);

    for (size_t i = 0; ok && i < found.gl_pathc; i++)
        ok = plan_hide(&view->plan, found.gl_pathv[i], MISSING_IGNORE, err);
    globfree(&found);
    return ok;
}

static bool hide_each(struct view *view, const char *folder, const char *const *patterns,
                      size_t count, struct err *err)
{
    for (size_t i = 0; folder && folder[0] == '/' && i < count; i++) {
        if (!hide_matches(view, folder, patterns[i], err))
            return false;
    }
    return true;
}

bool hide_everywhere(struct view *view, struct slice mountinfo, const char *path,
                     enum if_missing if_missing, struct err *err)
{
    OWNED(buf_free) struct buf aliases = BUF(STRINGS_MAX_LEN);
    struct route route;

    if (!path)
        return true;
    if (!plan_hide(&view->plan, path, if_missing, err) ||
        !route_find(path, &view->plan.arena, &route, err))
        return false;
    if (!route.error)
        aliases_find(mountinfo, route.path, &aliases);
    STRINGS_EACH(alias, &aliases)
    {
        if (!plan_hide(&view->plan, alias, MISSING_IGNORE, err))
            return false;
    }
    return buf_ok(&aliases) || fail_memory(err);
}

bool protect_on_path(struct view *view, const char *search_path, const char *program,
                     struct err *err)
{
    char place[PATH_MAX], path[PATH_MAX];

    for (struct slice search = slice_of(search_path); search.len;) {
        if (slice_to_string(slice_take_until(&search, ':'), place, sizeof(place)) &&
            place[0] == '/' && path_join(place, program, path) && access(path, X_OK) == 0 &&
            !plan_protect(&view->plan, path, MISSING_IGNORE, NULL, err))
            return false;
    }
    return true;
}

static bool hide_locum(struct view *view, struct slice mountinfo, struct err *err)
{
    const struct paths *paths = view->request->paths;
    char presets[PATH_MAX], path[PATH_MAX];

    if (!path_join(paths->config_dir, "presets", presets))
        return fail(err, &ERR_INVALID, "the path of Locum's configuration is too long");

    /* What lies in a hidden folder is named too, since it may be a link that leads out. */
    const char *folders[] = { paths->config_dir, paths->data_dir,  paths->state_dir,
                              paths->run_dir,    paths->spool_dir, presets };
    const char *files[] = { paths->config_file, paths->key_file, paths->store_file, paths->log_file,
                            paths->ca_file };

    for (size_t i = 0; i < COUNT(folders); i++) {
        if (!hide_everywhere(view, mountinfo, folders[i], MISSING_FOLDER, err))
            return false;
    }
    for (size_t i = 0; i < COUNT(files); i++) {
        if (!hide_everywhere(view, mountinfo, files[i], MISSING_FILE, err))
            return false;
    }
    /* Locum uses these when it is started with another environment. */
    for (size_t i = 0; i < COUNT(locum_in_home); i++) {
        if (path_join(view->given_home, locum_in_home[i], path) &&
            !hide_everywhere(view, mountinfo, path, MISSING_FOLDER, err))
            return false;
    }
    for (size_t i = 0; i < COUNT(xdg_variables); i++) {
        const char *folder = absolute_variable(xdg_variables[i]);

        if (folder && path_join(folder, "locum", path) &&
            !hide_everywhere(view, mountinfo, path, MISSING_FOLDER, err))
            return false;
    }
    return hide_matches(view, presets, "*.json", err) &&
           hide_matches(view, paths->data_dir, "homes", err) &&
           configured_hide(view, mountinfo, err);
}

/* SQLite keeps its journal beside the file that a link leads to, under names that come and go. */
static bool hide_store_folder(struct view *view, struct err *err)
{
    char folder[PATH_MAX];
    struct route route;

    if (!route_find(view->request->paths->store_file, &view->plan.arena, &route, err))
        return false;
    return !path_join("/", route.path, folder) || !path_go_up(folder) ||
           !plan_shows(&view->plan, folder) || plan_hide(&view->plan, folder, MISSING_IGNORE, err);
}

static bool protect_programs(struct view *view, struct err *err)
{
    char own[PATH_MAX], path[PATH_MAX];

    if (!realpath("/proc/self/exe", own) || !path_go_up(own))
        return fail_errno(err, "cannot find the running program");
    for (size_t i = 0; i < COUNT(locum_programs); i++) {
        if (path_join(own, locum_programs[i], path) &&
            !plan_protect(&view->plan, path, MISSING_IGNORE, NULL, err))
            return false;
    }
    /* The user may reach it by a link, or have another copy. */
    return protect_on_path(view, getenv("PATH"), locum_programs[0], err);
}

static bool hide_named_by(struct view *view, const char *variable, struct err *err)
{
    struct slice value = slice_of(getenv(variable));
    char named[PATH_MAX], path[PATH_MAX];

    if (slice_take_prefix(&value, S("unix:path=")))
        value = slice_take_until(&value, ',');
    else if (!slice_take_prefix(&value, S("unix://")) && slice_contains(value, S("://")))
        return true;
    while (value.len) {
        if (slice_to_string(slice_take_until(&value, ':'), named, sizeof(named)) && named[0] &&
            path_join(view->workspace.folder, named, path) &&
            !plan_hide(&view->plan, path, MISSING_IGNORE, err))
            return fail_context(err, "%s", variable);
    }
    return true;
}

static bool hide_credentials(struct view *view, struct slice mountinfo, struct err *err)
{
    const char *home = view->given_home, *runtime = getenv("XDG_RUNTIME_DIR");
    char ssh[PATH_MAX], config[PATH_MAX], usual_runtime[32];

    if (!path_join(home, ".ssh", ssh) || !path_join(home, ".config", config))
        return fail(err, &ERR_INVALID, "the path of the home folder is too long");
    snprintf(usual_runtime, sizeof(usual_runtime), "/run/user/%u", geteuid());
    for (size_t i = 0; i < COUNT(path_variables); i++) {
        if (!hide_named_by(view, path_variables[i], err))
            return false;
    }
    return hide_everywhere(view, mountinfo, ssh, MISSING_FOLDER, err) &&
           hide_matches(view, ssh, "*", err) &&
           hide_each(view, home, credentials_in_home, COUNT(credentials_in_home), err) &&
           hide_matches(view, home, ".aws/*", err) &&
           hide_each(view, config, credentials_in_config, COUNT(credentials_in_config), err) &&
           hide_each(view, getenv("XDG_CONFIG_HOME"), credentials_in_config,
                     COUNT(credentials_in_config), err) &&
           hide_each(view, runtime ? runtime : usual_runtime, in_runtime_folder,
                     COUNT(in_runtime_folder), err) &&
           hide_each(view, "/", in_system, COUNT(in_system), err) &&
           hide_each(view, plan_shows(&view->plan, "/tmp") ? "/tmp" : NULL, in_tmp, COUNT(in_tmp),
                     err);
}

static bool protect_start_up_files(struct view *view, struct err *err)
{
    char path[PATH_MAX];

    if (!plan_writes(&view->plan, view->workspace.home))
        return true;
    for (size_t i = 0; i < COUNT(start_up_files); i++) {
        if (path_join(view->given_home, start_up_files[i], path) &&
            !plan_protect(&view->plan, path, MISSING_IGNORE, NULL, err))
            return false;
    }
    return true;
}

bool hidden_hide(struct view *view, struct err *err)
{
    OWNED(buf_free) struct buf mountinfo = BUF(MOUNTINFO_MAX_LEN);

    return file_read("/proc/self/mountinfo", &mountinfo, err) &&
           hide_locum(view, buf_slice(&mountinfo), err) && hide_store_folder(view, err) &&
           hide_credentials(view, buf_slice(&mountinfo), err) && protect_programs(view, err) &&
           protect_start_up_files(view, err);
}
