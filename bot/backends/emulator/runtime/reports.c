/* The lines by which the emulator tells the bot what happened. ../reading.py reads them. */
#include "emulator.h"
#include <stdarg.h>
#include <unistd.h>

enum { REFUSED_STATUS = 77, FAULT_STATUS = 78, ABORT_STATUS = 79, MOST_KINDS = 64 };

static void say(const char *kind, const char *format, va_list values) {
    char text[600];
    vsnprintf(text, sizeof text, format, values);
    dprintf(STDERR_FILENO, "migraphx-triage: emulator: %s: %s\n", kind, text);
}

#define SAY(kind, format)                                                                                              \
    do {                                                                                                               \
        va_list values;                                                                                                \
        va_start(values, format);                                                                                      \
        say(kind, format, values);                                                                                     \
        va_end(values);                                                                                                \
    } while (0)

/* Whether this constant text has not been passed before. */
static int is_new(const char *text) {
    static const char *seen[MOST_KINDS];
    size_t at = 0;
    while (at < MOST_KINDS - 1 && seen[at] && seen[at] != text)
        at++;
    if (seen[at] == text) return 0;
    seen[at] = text;
    return 1;
}

/* Ends the process, because the emulator cannot go on. That says nothing about MIGraphX. */
void refuse(const char *format, ...) {
    SAY("cannot go on", format);
    _exit(REFUSED_STATUS);
}

/* Ends the process, because the program is about to touch memory that is not its own. */
void fault(const char *format, ...) {
    SAY("out of bounds", format);
    _exit(FAULT_STATUS);
}

void report_abort(const char *format, ...) {
    SAY("aborted", format);
    _exit(ABORT_STATUS);
}

/* Notes, once for each kind, that a card may behave differently from here on. */
void doubt(const char *format, ...) {
    if (is_new(format)) SAY("doubt", format);
}

void report_unwritten(const char *format, ...) {
    if (is_new(format)) SAY("unwritten", format);
}

FORMATS static void say_use(const char *format, ...) { SAY("uses", format); }

/* Notes that the result rests on more of our code than a plain kernel does. */
void note_use(const char *what) {
    if (is_new(what)) say_use("%s", what);
}

int needs_card(const char *name) {
    if (strstr(name, "hipPush") || strstr(name, "hipLaunch")) name = "a kernel that MIGraphX compiled ahead of time";
    refuse("%s is not emulated", name);
}
