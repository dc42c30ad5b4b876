/* Makes an image of a kernel's source in place of its code object.
 * MIGraphX copies code objects often and slowly, so the headers that all kernels share go to a file instead. */
#include "emulator.h"
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NAME_BYTES = 33 };

char *setting(const char *name) {
    char *value = getenv(name);
    if (!value) refuse("%s is not set. Start the program with `migraphx-triage no-card --emulate`", name);
    return value;
}

static void append(struct code *code, const char *text) {
    size_t size = strlen(text) + 1;
    code->start = realloc(code->start, code->size + size);
    memcpy(code->start + code->size, text, size);
    code->size += size;
}

static void append_headers(struct code *code, const struct source *source, int are_shared) {
    for (int at = 0; at < source->header_count; at++) {
        int is_shared = strcmp(source->header_names[at], "args.hpp") != 0;
        if (is_shared != are_shared) continue;
        append(code, source->header_names[at]);
        append(code, source->headers[at]);
    }
}

static void write_by_rename(const char *path, struct code contents) {
    char draft[PATH_MAX + sizeof "-XXXXXX"];
    snprintf(draft, sizeof draft, "%s-XXXXXX", path);
    int file = mkstemp(draft);
    int is_written = file >= 0 && write(file, contents.start, contents.size) == (ssize_t)contents.size;
    if (!is_written || close(file) || rename(draft, path)) refuse("%s cannot be written", path);
}

/* Writes the shared headers unless they are there, and gives the name of their file. */
static void keep_shared_headers(const struct source *source, char *name) {
    struct code headers = {NULL, 0};
    append_headers(&headers, source, 1);
    append(&headers, "");
    hash_t hash = with_bytes(1, headers.start, headers.size);
    snprintf(name, NAME_BYTES, "%016lx%016lx", (unsigned long)(hash >> 64), (unsigned long)hash);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", setting("TRIAGE_HEADERS"), name);
    struct stat status;
    if (stat(path, &status) || (size_t)status.st_size != headers.size) write_by_rename(path, headers);
    free(headers.start);
}

/* A source with no header is MIGraphX asking whether an option exists, which only the real hiprtc can say. */
struct code deferred_code(const struct source *source) {
    if (!source->header_count) return (struct code){NULL, 0};
    struct code code = {calloc(1, sizeof(struct image)), sizeof(struct image)};
    memcpy(code.start, IMAGE_MAGIC, sizeof IMAGE_MAGIC);
    char name[NAME_BYTES];
    keep_shared_headers(source, name);
    append(&code, name);
    append(&code, source->name);
    append(&code, source->text);
    append_headers(&code, source, 0);
    append(&code, "");
    return code;
}

void add_options(struct code *deferred, int count, const char **options) {
    for (int at = 0; at < count; at++)
        append(deferred, options[at]);
    ((struct image *)deferred->start)->size = deferred->size;
}
