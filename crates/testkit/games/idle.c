/* A program with no C library, so that it builds as static and as 32-bit anywhere. It only waits. */
void _start(void) {
    for (;;) {
#ifdef __i386__
        __asm__ volatile("mov $29, %%eax; int $0x80" ::: "eax");
#else
        __asm__ volatile("mov $34, %%eax; syscall" ::: "rax", "rcx", "r11");
#endif
    }
}
