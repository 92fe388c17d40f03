#include "clients/private_files.h"

struct private_files private_files_of(const struct config *config)
{
    struct private_files files = { 0 };
    const char **next = files.items;

    *next++ = config->store.key_file;
    *next++ = config->store.passphrase_file;
    *next++ = config->broker.key_file;
    *next++ = config->link.key_file;
    *next++ = config->injector.key_file;
    *next++ = config->join.key_file;
    for (size_t i = 0; i < config->webhooks.count; i++) {
        *next++ = config->webhooks.items[i].url_file;
        *next++ = config->webhooks.items[i].secret_file;
    }
    return files;
}
