/* Tells MIGraphX's tuning from a real run. Only tuning makes events that measure time, and its launches are skipped. */
#include "emulator.h"

struct event {
    int measures_time;
};

static _Atomic int timing_events;

int is_tuning(void) { return timing_events > 0; }

static int make_event(struct event **made, int measures_time) {
    *made = malloc(sizeof **made);
    (*made)->measures_time = measures_time;
    timing_events += measures_time;
    return SUCCESS;
}

int hipEventCreate(struct event **made) { return make_event(made, 1); }
int hipEventCreateWithFlags(struct event **made) { return make_event(made, 0); }

int hipEventDestroy(struct event *event) {
    timing_events -= event->measures_time;
    free(event);
    return SUCCESS;
}
