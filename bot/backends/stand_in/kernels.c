/* Stands between MIGraphX and hiprtc, so that no kernel is compiled twice.
 *
 * MIGRAPHX_TRIAGE_KERNEL_CACHE names a folder for one build's code objects. A kernel that fails is not kept.
 * With MIGRAPHX_TRIAGE_SKIP_KERNELS, none is compiled, and each is given an empty code object. */
#include "stand_in.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { OUT_OF_MEMORY = 1 };

struct program {
    void *real; /* hiprtc's own; none if the kernel is deferred */
    hash_t hash; /* of the source and its headers */
    struct code code; /* set if hiprtc was spared the work */
};

void *in_hiprtc(const char *name) {
    static const char *const sonames[] = {"libhiprtc.so.8", "libhiprtc.so.7", "libhiprtc.so.6", "libhiprtc.so"};
    void *function = dlsym(RTLD_NEXT, name);
    for (size_t at = 0; !function && at < COUNT(sonames); at++) {
        void *library = dlopen(sonames[at], RTLD_LAZY | RTLD_NOLOAD);
        if (library) function = dlsym(library, name);
    }
    if (function) return function;
    fprintf(stderr, "migraphx-triage: stand-in: %s was not found\n", name);
    abort();
}
#define REAL(name) ((__typeof__(&name))in_hiprtc(#name))

/* FNV-1a of 128 bits. */
hash_t with_bytes(hash_t hash, const char *bytes, size_t size) {
    const hash_t prime = ((hash_t)1 << 88) + 0x13b;
    for (size_t at = 0; at < size; at++)
        hash = (hash ^ (unsigned char)bytes[at]) * prime;
    return hash;
}

/* The text's ending zero counts, so that two texts cannot run together. */
static hash_t with_text(hash_t hash, const char *text) { return with_bytes(hash, text, strlen(text) + 1); }

static hash_t with_texts(hash_t hash, int count, const char **texts) {
    for (int at = 0; at < count; at++)
        hash = with_text(hash, texts[at]);
    return hash;
}

REPLACEABLE struct code deferred_code(const struct source *source) {
    if (!getenv("MIGRAPHX_TRIAGE_SKIP_KERNELS")) return (struct code){NULL, 0};
    return (struct code){strdup(ELF_START), ELF_START_BYTES};
}

REPLACEABLE void add_options(struct code *deferred, int count, const char **options) {}

int hiprtcCreateProgram(void **made, const char *source, const char *name, int count, const char **headers,
                        const char **header_names) {
    struct program *program = *made = calloc(1, sizeof *program);
    if (!program) return OUT_OF_MEMORY;
    program->code = deferred_code(&(struct source){source, name ?: "", count, headers, header_names});
    if (program->code.start) return SUCCESS;
    program->hash = with_text(with_text(1, source), name ?: "");
    program->hash = with_texts(with_texts(program->hash, count, headers), count, header_names);
    return REAL(hiprtcCreateProgram)(&program->real, source, name, count, headers, header_names);
}

int hiprtcGetCodeSize(void *handle, size_t *size) {
    struct program *program = handle;
    if (!program->code.start) return REAL(hiprtcGetCodeSize)(program->real, size);
    *size = program->code.size;
    return SUCCESS;
}

int hiprtcGetCode(void *handle, char *code) {
    struct program *program = handle;
    if (!program->code.start) return REAL(hiprtcGetCode)(program->real, code);
    memcpy(code, program->code.start, program->code.size);
    return SUCCESS;
}

/* A kept file is the code object, and then its size, by which one that was cut short is known. */
static int read_kept(int file, struct program *program) {
    struct stat status;
    size_t size;
    if (fstat(file, &status) || status.st_size <= (off_t)sizeof size) return 0;
    char *data = malloc(status.st_size);
    int is_whole = data && pread(file, data, status.st_size, 0) == status.st_size;
    if (is_whole) {
        memcpy(&size, data + status.st_size - sizeof size, sizeof size);
        is_whole = size == status.st_size - sizeof size && memcmp(data, ELF_START, ELF_START_BYTES) == 0;
    }
    if (!is_whole) {
        free(data);
        return 0;
    }
    program->code = (struct code){data, size};
    return 1;
}

static void keep(int file, struct program *program) {
    size_t size;
    if (hiprtcGetCodeSize(program, &size) != SUCCESS) return;
    char *data = malloc(size + sizeof size);
    if (data && hiprtcGetCode(program, data) == SUCCESS && ftruncate(file, 0) == 0) {
        memcpy(data + size, &size, sizeof size);
        if (pwrite(file, data, size + sizeof size, 0) < 0) perror("The kernel was not kept");
    }
    free(data);
}

/* Opens a kernel's file in the cache, and gives its path. Returns -1 if there is no cache.
 * The file is locked until it is closed, so a second process that wants this kernel waits for the first. */
int lock_in_cache(hash_t hash, const char *ending, char *path) {
    const char *folder = getenv("MIGRAPHX_TRIAGE_KERNEL_CACHE");
    if (!folder) return -1;
    snprintf(path, PATH_MAX, "%s/%016lx%016lx%s", folder, (unsigned long)(hash >> 64), (unsigned long)hash, ending);
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0644);
    if (file >= 0) flock(file, LOCK_EX);
    return file;
}

int hiprtcCompileProgram(void *handle, int count, const char **options) {
    struct program *program = handle;
    if (!program->real) {
        add_options(&program->code, count, options);
        return SUCCESS;
    }
    char path[PATH_MAX];
    int file = lock_in_cache(with_texts(program->hash, count, options), "", path);
    if (file < 0) return REAL(hiprtcCompileProgram)(program->real, count, options);
    int status = SUCCESS;
    if (!read_kept(file, program)) {
        status = REAL(hiprtcCompileProgram)(program->real, count, options);
        if (status == SUCCESS) keep(file, program);
    }
    close(file);
    return status;
}

int hiprtcGetProgramLogSize(void *handle, size_t *size) {
    struct program *program = handle;
    if (!program->code.start) return REAL(hiprtcGetProgramLogSize)(program->real, size);
    *size = 0;
    return SUCCESS;
}

int hiprtcGetProgramLog(void *handle, char *log) {
    struct program *program = handle;
    return program->code.start ? SUCCESS : REAL(hiprtcGetProgramLog)(program->real, log);
}

int hiprtcDestroyProgram(void **handle) {
    struct program *program = *handle;
    int status = program->real ? REAL(hiprtcDestroyProgram)(&program->real) : SUCCESS;
    free(program->code.start);
    free(program);
    return status;
}
