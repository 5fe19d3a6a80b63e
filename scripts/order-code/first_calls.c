/* Preloaded into the launcher on x86-64, this logs each of its functions as that first runs.
 *
 * The file FUNCTIONS has one offset in each line. A breakpoint is put at each, and taken away when it is met. */

#define _GNU_SOURCE
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BREAKPOINT = 0xcc, PAGE = 4096 };

static unsigned char *program;
static unsigned char replaced[64 << 20];

static void on_breakpoint(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info;
    greg_t *next = &((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    size_t offset = (unsigned char *)--*next - program;
    program[offset] = replaced[offset];
    int log = open(LOG, O_WRONLY | O_APPEND | O_CREAT, 0600);
    if (write(log, &offset, sizeof offset) < 0) abort();
    close(log);
}

__attribute__((constructor)) static void plant_breakpoints(void) {
    unsetenv("LD_PRELOAD");
    program = (unsigned char *)_r_debug.r_map->l_addr;
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_breakpoint, .sa_flags = SA_SIGINFO}, NULL);
    FILE *functions = fopen(FUNCTIONS, "r");
    for (size_t offset; fscanf(functions, "%zu", &offset) == 1;) {
        mprotect(program + offset / PAGE * PAGE, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC);
        replaced[offset] = program[offset];
        program[offset] = BREAKPOINT;
    }
    fclose(functions);
}
