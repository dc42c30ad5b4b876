/* Runs a grid one block at a time, and tells each work-item where it is. */
#include "emulator.h"

const struct launch *running;
static uint32_t block, item, items;

/* The hidden arguments of code object 5, from which HIP takes the sizes of the grid and of a block. */
static struct hidden_arguments {
    uint32_t whole_blocks[3];
    uint16_t block_size[3];
    uint16_t remainder[3]; /* the size of the last block, if that is not whole */
    char unused[232];
} hidden;

/* HSA's dispatch packet, which has the same for earlier code objects. */
static struct dispatch_packet {
    uint16_t header, dimensions;
    uint16_t block_size[3];
    uint16_t reserved;
    uint32_t grid_size[3];
    char unused[40];
} packet;

static uint32_t in_order(uint32_t position, uint32_t count) {
    return conditions.is_reversed ? count - 1 - position : position;
}

static void run_block(void) {
    const struct description *kernel = running->kernel;
    for (size_t at = 0; at < kernel->shared_count; at++)
        memset(kernel->shared[at].start, conditions.fill, kernel->shared[at].size);
    if (kernel->waits) {
        run_block_on_fibers(&item);
        return;
    }
    for (uint32_t at = 0; at < items; at++) {
        item = in_order(at, items);
        kernel->entry(running->arguments);
    }
}

void emulator_run_grid(const struct launch *launch, uint32_t total, uint32_t block_size) {
    running = launch;
    if (launch->kernel->waits) note_use("operations across a wave or a block");
    hidden = (struct hidden_arguments){.whole_blocks = {total / block_size, 1, 1},
                                       .block_size = {block_size, 1, 1},
                                       .remainder = {total % block_size}};
    packet = (struct dispatch_packet){.dimensions = 1, .block_size = {block_size, 1, 1}, .grid_size = {total, 1, 1}};
    uint32_t blocks = (total - 1) / block_size + 1;
    for (uint32_t at = 0; at < blocks; at++) {
        block = in_order(at, blocks);
        items = block < total / block_size ? block_size : total % block_size;
        run_block();
    }
    running = NULL;
}

uint32_t item_in_block(void) { return item; }
uint32_t items_in_block(void) { return items; }

/* threadIdx and blockIdx. MIGraphX's grids have one dimension. */
uint32_t emulated_workitem_id_x(void) { return item; }
uint32_t emulated_workitem_id_y(void) { return 0; }
uint32_t emulated_workitem_id_z(void) { return 0; }
uint32_t emulated_workgroup_id_x(void) { return block; }
uint32_t emulated_workgroup_id_y(void) { return 0; }
uint32_t emulated_workgroup_id_z(void) { return 0; }
void *emulated_implicitarg_ptr(void) { return &hidden; }
void *emulated_dispatch_ptr(void) { return &packet; }
