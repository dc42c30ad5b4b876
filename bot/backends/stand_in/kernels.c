/* Stands between MIGraphX and hiprtc, so that no kernel is compiled twice.
 *
 * MIGRAPHX_TRIAGE_KERNEL_CACHE names a folder for one build's code objects. A kernel that fails is not kept.
 * With MIGRAPHX_TRIAGE_SKIP_KERNELS, none is compiled, and each is given an empty code object. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SUCCESS = 0, OUT_OF_MEMORY = 1 };
static const char ELF_START[4] = "\177ELF";

typedef unsigned __int128 hash_t;

struct program {
    void *real;   /* hiprtc's own; none if kernels are skipped */
    hash_t hash;  /* of the source and its headers */
    char *code;   /* set if hiprtc was spared the work */
    size_t size;
};

static void *in_hiprtc(const char *name) {
    static const char *const sonames[] = {"libhiprtc.so.8", "libhiprtc.so.7", "libhiprtc.so.6", "libhiprtc.so"};
    void *function = dlsym(RTLD_NEXT, name);
    for (size_t at = 0; !function && at < sizeof sonames / sizeof *sonames; at++) {
        void *library = dlopen(sonames[at], RTLD_LAZY | RTLD_NOLOAD);
        if (library) function = dlsym(library, name);
    }
    if (function) return function;
    fprintf(stderr, "migraphx-triage: stand-in: %s was not found\n", name);
    abort();
}
#define REAL(name) ((__typeof__(&name))in_hiprtc(#name))

/* FNV-1a of 128 bits. The text's ending zero counts, so that two texts cannot run together. */
static hash_t with_text(hash_t hash, const char *text) {
    const hash_t prime = ((hash_t)1 << 88) + 0x13b;
    do hash = (hash ^ (unsigned char)*text) * prime; while (*text++);
    return hash;
}

static hash_t with_texts(hash_t hash, int count, const char **texts) {
    for (int at = 0; at < count; at++) hash = with_text(hash, texts[at]);
    return hash;
}

int hiprtcCreateProgram(void **made, const char *source, const char *name, int count, const char **headers,
                        const char **header_names) {
    struct program *program = *made = calloc(1, sizeof *program);
    if (!program) return OUT_OF_MEMORY;
    if (getenv("MIGRAPHX_TRIAGE_SKIP_KERNELS")) {
        program->code = strndup(ELF_START, sizeof ELF_START);
        program->size = sizeof ELF_START;
        return SUCCESS;
    }
    program->hash = with_text(with_text(1, source), name ?: "");
    program->hash = with_texts(with_texts(program->hash, count, headers), count, header_names);
    return REAL(hiprtcCreateProgram)(&program->real, source, name, count, headers, header_names);
}

int hiprtcGetCodeSize(void *handle, size_t *size) {
    struct program *program = handle;
    if (!program->code) return REAL(hiprtcGetCodeSize)(program->real, size);
    *size = program->size;
    return SUCCESS;
}

int hiprtcGetCode(void *handle, char *code) {
    struct program *program = handle;
    if (!program->code) return REAL(hiprtcGetCode)(program->real, code);
    memcpy(code, program->code, program->size);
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
        is_whole = size == status.st_size - sizeof size && memcmp(data, ELF_START, sizeof ELF_START) == 0;
    }
    if (!is_whole) {
        free(data);
        return 0;
    }
    program->code = data;
    program->size = size;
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

/* The file is locked until it is closed, so a second process that wants this kernel waits for the first. */
static int open_kept(hash_t hash) {
    const char *folder = getenv("MIGRAPHX_TRIAGE_KERNEL_CACHE");
    if (!folder) return -1;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%016lx%016lx", folder, (unsigned long)(hash >> 64), (unsigned long)hash);
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0644);
    if (file >= 0) flock(file, LOCK_EX);
    return file;
}

int hiprtcCompileProgram(void *handle, int count, const char **options) {
    struct program *program = handle;
    if (program->code) return SUCCESS;
    int file = open_kept(with_texts(program->hash, count, options));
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
    if (!program->code) return REAL(hiprtcGetProgramLogSize)(program->real, size);
    *size = 0;
    return SUCCESS;
}

int hiprtcGetProgramLog(void *handle, char *log) {
    struct program *program = handle;
    return program->code ? SUCCESS : REAL(hiprtcGetProgramLog)(program->real, log);
}

int hiprtcDestroyProgram(void **handle) {
    struct program *program = *handle;
    int status = program->real ? REAL(hiprtcDestroyProgram)(&program->real) : SUCCESS;
    free(program->code);
    free(program);
    return status;
}
