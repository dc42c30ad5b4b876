/* Modules and launches. ../translate turns a kernel's source into a library when it is first launched.
 * So the candidates that tuning does not choose are never compiled. */
#include "emulator.h"
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LARGEST_BLOCK = 1024 };

struct module {
    struct image *image;
    char *kernel_name; /* MIGraphX takes one kernel from each module */
    const struct description *kernel;
};

int hipModuleLoadData(struct module **made, const struct image *image) {
    if (memcmp(image->magic, IMAGE_MAGIC, sizeof image->magic))
        refuse("a kernel that hiprtc did not compile, such as one of MLIR's");
    *made = calloc(1, sizeof **made);
    (*made)->image = memcpy(malloc(image->size), image, image->size);
    return SUCCESS;
}

int hipModuleGetFunction(struct module **function, struct module *module, const char *name) {
    module->kernel_name = strdup(name);
    *function = module;
    return SUCCESS;
}

int hipModuleUnload(struct module *module) {
    free(module->image);
    free(module->kernel_name);
    free(module);
    return SUCCESS;
}

/* Has the translator write the kernel's library to `path`. If it cannot, it says why itself. */
static void translate(const struct module *module, char *path) {
    int texts = memfd_create("kernel", MFD_CLOEXEC);
    ssize_t size = module->image->size - sizeof *module->image;
    if (pwrite(texts, module->image->texts, size, 0) != size) refuse("there is no room for a kernel's source");
    Dl_info hiprtc;
    dladdr(in_hiprtc("hiprtcGetBitcode"), &hiprtc);
    char *script = setting("TRIAGE_TRANSLATOR");
    char *words[] = {"sh", "-c", script, "sh", (char *)hiprtc.dli_fname, module->kernel_name, path, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, texts, STDIN_FILENO);
    pid_t child;
    int status = -1;
    if (!posix_spawn(&child, "/bin/sh", &actions, NULL, words, environ)) waitpid(child, &status, 0);
    posix_spawn_file_actions_destroy(&actions);
    close(texts);
    if (status) refuse("the kernel %s could not be translated", module->kernel_name);
}

static hash_t key_of(const struct module *module) {
    const char *version = setting("TRIAGE_TRANSLATOR_VERSION");
    hash_t hash = with_bytes(1, version, strlen(version));
    hash = with_bytes(hash, module->kernel_name, strlen(module->kernel_name));
    return with_bytes(hash, (const char *)module->image, module->image->size);
}

/* Returns 0 for a file that cannot be read. */
static hash_t hash_of_file(const char *path) {
    FILE *file = fopen(path, "rbe");
    if (!file) return 0;
    hash_t hash = 1;
    char bytes[BUFSIZ];
    for (size_t count; (count = fread(bytes, 1, sizeof bytes, file));)
        hash = with_bytes(hash, bytes, count);
    fclose(file);
    return hash;
}

/* A kernel's lock file holds the hash of its library, so one that is missing or damaged is translated again. */
static void *open_from_cache(const struct module *module, int lock, char *path) {
    strcpy(strrchr(path, '.'), ".so");
    hash_t recorded;
    if (pread(lock, &recorded, sizeof recorded, 0) != sizeof recorded || !recorded || recorded != hash_of_file(path)) {
        translate(module, path);
        recorded = hash_of_file(path);
        if (pwrite(lock, &recorded, sizeof recorded, 0) < 0) perror("The kernel was not kept");
    }
    return dlopen(path, RTLD_NOW);
}

static void *open_without_cache(const struct module *module) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/kernel-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    close(mkstemp(path));
    translate(module, path);
    void *library = dlopen(path, RTLD_NOW);
    unlink(path);
    return library;
}

static const struct description *load_kernel(const struct module *module) {
    char path[PATH_MAX];
    int lock = lock_in_cache(key_of(module), ".lock", path);
    void *library = lock < 0 ? open_without_cache(module) : open_from_cache(module, lock, path);
    if (lock >= 0) close(lock);
    if (library) return dlsym(library, "description");
    const char *problem = dlerror();
    const char *missing = strstr(problem, "symbol: ");
    if (missing)
        refuse("%s needs %s, which is not emulated. migraphx-gpu-compile tells whether a card has it",
               module->kernel_name, missing + strlen("symbol: "));
    refuse("the translated kernel does not load: %s", problem);
}

/* `extra` is HIP's list of keys and values, which MIGraphX starts with the buffer of arguments and its size. */
int launch_kernel(struct module *module, uint32_t total, uint32_t total_y, uint32_t total_z, uint32_t block_size,
                  uint32_t block_y, uint32_t block_z, size_t dynamic_shared, void *stream, void **parameters,
                  void **extra) __asm__(LAUNCH_KERNEL);

int launch_kernel(struct module *module, uint32_t total, uint32_t total_y, uint32_t total_z, uint32_t block_size,
                  uint32_t block_y, uint32_t block_z, size_t dynamic_shared, void *stream, void **parameters,
                  void **extra) {
    static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
    if (is_tuning()) return SUCCESS;
    int is_flat = total_y == 1 && total_z == 1 && block_y == 1 && block_z == 1;
    if (!is_flat || dynamic_shared || parameters || !total || !block_size || block_size > LARGEST_BLOCK)
        refuse("%s is launched in a way that is not emulated", module->kernel_name);
    pthread_mutex_lock(&one_at_a_time);
    if (!module->kernel) module->kernel = load_kernel(module);
    if (*(size_t *)extra[3] < module->kernel->argument_count * sizeof(void *))
        refuse("%s is launched with fewer arguments than it has", module->kernel_name);
    emulator_run_grid(&(struct launch){module->kernel_name, module->kernel, extra[1]}, total, block_size);
    pthread_mutex_unlock(&one_at_a_time);
    return SUCCESS;
}

/* HIP also exports it under its plain name. */
extern __typeof__(launch_kernel) hipExtModuleLaunchKernel __attribute__((alias(LAUNCH_KERNEL)));
