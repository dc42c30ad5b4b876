/* A program that runs one expression as a kernel, and prints what each work-item makes of it.
 * Its arguments are the size of a wave, the number of work-items, the size of a block, and whether to run in reverse.
 */
#include "../../bot/backends/emulator/runtime/emulator.h"

void emulator_set_conditions(int is_reversed, int fill, int watches_reads);
uint32_t emulated_workitem_id_x(void), emulated_workgroup_id_x(void);
void emulated_s_barrier(int site);
uint32_t emulated_mbcnt_lo(int site, uint32_t mask, uint32_t sum),
    emulated_mbcnt_hi(int site, uint32_t mask, uint32_t sum);
uint32_t emulated_readfirstlane_i32(int site, uint32_t value);
uint32_t emulated_ds_bpermute(int site, uint32_t address, uint32_t value);
uint32_t emulated_ds_swizzle(int site, uint32_t value, uint32_t pattern);
uint32_t emulated_update_dpp_i32(int site, uint32_t old, uint32_t value, int control, int rows, int banks,
                                 int is_bound);
#ifdef INSTRUCTION
uint32_t INSTRUCTION(int site, uint32_t value, int control, int rows, int banks);
#endif

static uint32_t given[4096], results[4096], shared[1024], block_size;

static void entry(char **arguments) {
    uint32_t item = emulated_workitem_id_x();
    uint32_t position = emulated_workgroup_id_x() * block_size + item;
    uint32_t value = given[position];
    results[position] = EXPRESSION;
}

int main(int count, char **words) {
    uint32_t total = atoi(words[2]);
    block_size = atoi(words[3]);
    for (uint32_t at = 0; at < total; at++)
        if (scanf("%u", &given[at]) != 1) return 1;
    struct shared_variable variable = {(char *)shared, sizeof shared};
    struct description kernel = {entry, .wave_size = atoi(words[1]), .waits = 1, .shared_count = 1,
                                 .shared = &variable};
    emulator_set_conditions(atoi(words[4]), 0, 0);
    emulator_run_grid(&(struct launch){"test", &kernel, NULL}, total, block_size);
    for (uint32_t at = 0; at < total; at++)
        printf("%u\n", results[at]);
}
