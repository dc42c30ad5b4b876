/* Answers the calls that need a card, so that MIGraphX's GPU compiler runs without one. No kernel is ever run.
 * It includes none of ROCm's headers, so that any C compiler can build it for any release from 6.0 on. */
#include "stand_in.h"
#include <pthread.h>
#include <sys/mman.h>

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_IMAGE = 200, NOT_SUPPORTED = 801 };

#define SUCCEEDS(name)                                                                                                 \
    REPLACEABLE int name(void) { return SUCCESS; }
#define MAKES_HANDLE(name)                                                                                             \
    REPLACEABLE int name(void **handle) {                                                                              \
        *handle = malloc(1);                                                                                           \
        return SUCCESS;                                                                                                \
    }
#define NEEDS_CARD(name)                                                                                               \
    REPLACEABLE int name(void) { return needs_card(#name); }

/* The bot knows this line, and never blames the compiler for what follows from it. */
REPLACEABLE int needs_card(const char *name) {
    fprintf(stderr, "migraphx-triage: stand-in: %s needs a card\n", name);
    return NOT_SUPPORTED;
}

/* The device */

static const char *arch(void) { return getenv("MIGRAPHX_TRIAGE_ARCH") ?: "gfx942"; }
static int is_data_centre_card(void) { return strncmp(arch(), "gfx9", 4) == 0; }
static size_t card_bytes(void) { return (size_t)(is_data_centre_card() ? 192 : 48) << 30; }

/* Where the fields that MIGraphX reads lie in hipDeviceProp_tR0600, whose layout HIP keeps fixed. */
enum {
    PROPERTIES_BYTES = 1472,
    TOTAL_MEMORY = 288,
    WARP_SIZE = 308,
    THREADS_PER_BLOCK = 320,
    COMPUTE_UNITS = 388,
    THREADS_PER_COMPUTE_UNIT = 624,
    ARCH_NAME = 1160,
    ARCH_NAME_BYTES = 256,
};

int hipGetDevicePropertiesR0600(char *properties) {
    memset(properties, 0, PROPERTIES_BYTES);
    snprintf(properties + ARCH_NAME, ARCH_NAME_BYTES, "%s", arch());
    *(size_t *)(properties + TOTAL_MEMORY) = card_bytes();
    *(int *)(properties + WARP_SIZE) = is_data_centre_card() ? 64 : 32;
    *(int *)(properties + COMPUTE_UNITS) = is_data_centre_card() ? 304 : 48;
    *(int *)(properties + THREADS_PER_BLOCK) = 1024;
    *(int *)(properties + THREADS_PER_COMPUTE_UNIT) = 2048;
    return SUCCESS;
}

int hipGetDevice(int *number) {
    *number = 0;
    return SUCCESS;
}
int hipGetDeviceCount(int *count) {
    *count = 1;
    return SUCCESS;
}
int hipMemGetInfo(size_t *free, size_t *total) {
    *free = *total = card_bytes();
    return SUCCESS;
}
SUCCEEDS(hipSetDevice)
SUCCEEDS(hipDeviceSynchronize)

/* Builds with MLIR ask HSA for the number of chiplets. With no agent, they assume one. */
SUCCEEDS(hsa_init)
SUCCEEDS(hsa_shut_down)
SUCCEEDS(hsa_iterate_agents)

/* Memory. It is only reserved, so a model may need more than the host has. */

enum { DEVICE_MEMORY = 2 };
static struct block *blocks;
static pthread_mutex_t blocks_lock = PTHREAD_MUTEX_INITIALIZER;

REPLACEABLE char *map_memory(size_t size) {
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

REPLACEABLE void unmap_memory(char *start, size_t size) { munmap(start, size); }

int hipMalloc(void **start, size_t size) {
    if (size > card_bytes()) return OUT_OF_MEMORY;
    size = size ?: 1;
    *start = map_memory(size);
    struct block *block = malloc(sizeof *block);
    if (*start == MAP_FAILED || !block) return needs_card("hipMalloc");
    pthread_mutex_lock(&blocks_lock);
    *block = (struct block){.start = *start, .size = size, .next = blocks};
    blocks = block;
    pthread_mutex_unlock(&blocks_lock);
    return SUCCESS;
}

/* The link that leads to the block which holds this address, or to none. The caller has the lock. */
static struct block **link_to(const char *address) {
    struct block **link = &blocks;
    while (*link && (address < (*link)->start || address >= (*link)->start + (*link)->size))
        link = &(*link)->next;
    return link;
}

int hipFree(void *start) {
    pthread_mutex_lock(&blocks_lock);
    struct block **link = link_to(start);
    struct block *block = *link;
    if (block) {
        *link = block->next;
        unmap_memory(block->start, block->size);
        free(block);
    }
    pthread_mutex_unlock(&blocks_lock);
    return SUCCESS;
}

struct block *block_at(const void *address) {
    pthread_mutex_lock(&blocks_lock);
    struct block *block = *link_to(address);
    pthread_mutex_unlock(&blocks_lock);
    return block;
}

void for_each_block(void (*visit)(struct block *)) {
    pthread_mutex_lock(&blocks_lock);
    for (struct block *block = blocks; block; block = block->next)
        visit(block);
    pthread_mutex_unlock(&blocks_lock);
}

/* Builds with asserts ask whether an address is the device's. The type is the first of the attributes. */
int hipPointerGetAttributes(int *type, const void *address) {
    if (!block_at(address)) return INVALID_VALUE;
    *type = DEVICE_MEMORY;
    return SUCCESS;
}

int hipHostMalloc(void **start, size_t size) { return hipMalloc(start, size); }
int hipHostGetDevicePointer(void **on_device, void *on_host) {
    *on_device = on_host;
    return SUCCESS;
}
SUCCEEDS(hipHostRegister)
SUCCEEDS(hipHostUnregister)
/* Nothing reads the card's memory, so nothing is written to it, and weights take no room twice. */
SUCCEEDS(hipMemcpy)
SUCCEEDS(hipMemcpyAsync)
SUCCEEDS(hipMemsetAsync)

/* Streams, events and code objects */

MAKES_HANDLE(hipStreamCreateWithFlags)
SUCCEEDS(hipStreamDestroy)
SUCCEEDS(hipStreamSynchronize)
SUCCEEDS(hipStreamWaitEvent)
MAKES_HANDLE(hipEventCreate)
MAKES_HANDLE(hipEventCreateWithFlags)
SUCCEEDS(hipEventRecord)
SUCCEEDS(hipEventSynchronize)
SUCCEEDS(hipEventDestroy)
MAKES_HANDLE(hipModuleGetFunction)
SUCCEEDS(hipModuleUnload)

REPLACEABLE int hipModuleLoadData(void **module, const void *image) {
    *module = malloc(1);
    return memcmp(image, ELF_START, ELF_START_BYTES) == 0 ? SUCCESS : INVALID_IMAGE;
}

/* Tuning launches each candidate kernel and times it. Here they all take as long, so the first one wins. */
int launch_kernel(void) __asm__(LAUNCH_KERNEL);
SUCCEEDS(launch_kernel)
SUCCEEDS(hipExtModuleLaunchKernel)
int hipEventElapsedTime(float *milliseconds) {
    *milliseconds = 1;
    return SUCCESS;
}

/* MIOpen finds a convolution's algorithm by running candidates. Its descriptors need no card. */

MAKES_HANDLE(miopenCreate)
MAKES_HANDLE(miopenCreateWithStream)
MAKES_HANDLE(miopenLoadSolution)
SUCCEEDS(miopenSetStream)
SUCCEEDS(miopenDestroy)
SUCCEEDS(miopenSaveSolution)
SUCCEEDS(miopenDestroySolution)
SUCCEEDS(miopenCompileFusionPlan)
REPLACEABLE int miopenGetSolutionSize(void *solution, size_t *size) {
    *size = 1;
    return SUCCESS;
}
int miopenGetSolutionWorkspaceSize(void *solution, size_t *size) {
    *size = 0;
    return SUCCESS;
}

int miopenConvolutionForwardGetWorkSpaceSize(void *handle, void *w, void *x, void *convolution, void *y, size_t *size) {
    *size = 0;
    return SUCCESS;
}

REPLACEABLE int miopenFindSolutions(void *handle, void *problem, void *options, void **solutions, size_t *count) {
    *solutions = malloc(1);
    *count = 1;
    return SUCCESS;
}

MAKES_HANDLE(rocblas_create_handle)
SUCCEEDS(rocblas_set_stream)
SUCCEEDS(rocblas_destroy_handle)

/* These compute, or choose by what the card can do. */

NEEDS_CARD(__hipPushCallConfiguration)
NEEDS_CARD(hipLaunchKernel)
NEEDS_CARD(hipblasLtCreate)
NEEDS_CARD(miopenRunSolution)
NEEDS_CARD(miopenExecuteFusionPlan)
NEEDS_CARD(miopenFindConvolutionForwardAlgorithm)
NEEDS_CARD(miopenPoolingForward)
NEEDS_CARD(miopenLRNForward)
NEEDS_CARD(rocblas_gemm_ex)
NEEDS_CARD(rocblas_gemm_ex_get_solutions)
NEEDS_CARD(rocblas_gemm_strided_batched_ex)
NEEDS_CARD(rocblas_gemm_strided_batched_ex_get_solutions)
