/* Tells a crash in the emulator's own code, or in a kernel that it has translated, from one in MIGraphX. */
#include "emulator.h"
#include <dlfcn.h>
#include <execinfo.h>
#include <signal.h>

enum { MOST_FRAMES = 64, HANDLER_FRAMES = 2, HANDLER_STACK_BYTES = 128 << 10 };

static void *library_of(void *address) {
    Dl_info found;
    return dladdr(address, &found) ? found.dli_fbase : NULL;
}

__attribute__((noinline)) static int is_called_by_emulator(void) {
    void *frames[MOST_FRAMES];
    int count = backtrace(frames, MOST_FRAMES);
    for (int at = HANDLER_FRAMES; at < count; at++)
        if (library_of(frames[at]) == library_of(library_of)) return 1;
    return 0;
}

static void on_crash(int number) {
    if (running) refuse("signal %d in the translated kernel %s", number, running->name);
    if (is_called_by_emulator()) refuse("signal %d in the emulator's own code", number);
    raise(number);
}

__attribute__((constructor)) static void catch_crashes(void) {
    static char handler_stack[HANDLER_STACK_BYTES]; /* a fiber's own may be the one that overflowed */
    sigaltstack(&(stack_t){.ss_sp = handler_stack, .ss_size = sizeof handler_stack}, NULL);
    void *frame;
    backtrace(&frame, 1); /* its first call loads a library, which a handler must not do */
    const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP};
    struct sigaction action = {.sa_handler = on_crash, .sa_flags = SA_ONSTACK | SA_RESETHAND};
    for (size_t at = 0; at < COUNT(signals); at++)
        sigaction(signals[at], &action, NULL);
}
