/* Takes Standard of Iron's real arguments, in their real order, and writes a prepared report.
 *
 * STAND_IN_REPORT names the report. STAND_IN_SCRIPT is a shell command to run first, whose exit code becomes ours.
 * With GL tracing on, the report gains one creation site, with a real stack of this program. */

#include <execinfo.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

enum { MISSION = 2, PRESET = 5, OUTPUT = 9, FIXTURE = 11, MOST_FRAMES = 8, BAD_USAGE = 2 };

static int has_real_arguments(int count, char *const words[]) {
    if (count != OUTPUT + 1 && (count != FIXTURE + 1 || strcmp(words[FIXTURE - 1], "--action-fixture"))) return 0;
    int is_file = !strcmp(words[1], "--mission-file") || !strcmp(words[1], "--replay");
    return (is_file ? words[MISSION][0] == '/' : !strcmp(words[1], "--campaign-mission")) &&
           !strcmp(words[3], "--skip-briefing") && !strcmp(words[4], "--graphics-preset") &&
           !strcmp(words[6], "--benchmark-seconds") && !strcmp(words[8], "--benchmark-output") && words[OUTPUT][0] == '/';
}

static void create_vertex_buffer(FILE *report) {
    void *addresses[MOST_FRAMES];
    int depth = backtrace(addresses, MOST_FRAMES);
    char **frames = backtrace_symbols(addresses, depth);
    fputs("\"playable_gl_creation_sites\": [{\"kind\": \"buffer\", \"count\": 6, \"stack\": [", report);
    for (int frame = 0; frame < depth; frame++) fprintf(report, "%s\"%s\"", frame ? ", " : "", frames[frame]);
    fputs("]}], ", report);
    free(frames);
}

static int write_report(const char *source_path, const char *path) {
    FILE *source = fopen(source_path, "r");
    if (!source) return 0;
    FILE *report = fopen(path, "w");
    if (report) {
        fputc(fgetc(source), report);
        if (getenv("SOI_TRACE_PLAYABLE_GL")) create_vertex_buffer(report);
        for (int byte; (byte = fgetc(source)) != EOF;) fputc(byte, report);
        fclose(report);
    }
    return fclose(source);
}

int main(int count, char *words[]) {
    if (!has_real_arguments(count, words)) return BAD_USAGE;
    setenv("MISSION", words[MISSION], 1);
    setenv("PRESET", words[PRESET], 1);
    const char *script = getenv("STAND_IN_SCRIPT");
    int status = script ? system(script) : 0;
    write_report(getenv("STAND_IN_REPORT"), words[OUTPUT]);
    return WEXITSTATUS(status);
}
