// System calls and the program's entry, for the relay, which links no C library.
#pragma once

#include <asm/unistd.h>

// Gives relay_main() the stack as the kernel leaves it: argc, argv, and the environment.
#if defined(__arm__)
asm(".text\n.global _start\n.type _start, %function\n_start: mov r0, sp\nbl relay_main");
#elif defined(__aarch64__)
asm(".text\n.global _start\n_start: mov x0, sp\nbl relay_main");
#elif defined(__x86_64__)
asm(".text\n.global _start\n_start: mov %rsp, %rdi\ncall relay_main");
#else
#error "add this CPU's entry point here, and its system call to call_kernel()"
#endif

namespace boardtap::arch {

// Returns the result, or minus the error number.
[[gnu::noinline]] inline long call_kernel(long a, long b, long c, long d, long number) {
#if defined(__arm__)
  register long r0 asm("r0") = a;
  register long r1 asm("r1") = b;
  register long r2 asm("r2") = c;
  register long r3 asm("r3") = d;
  register long r7 asm("r7") = number;
  asm volatile("svc 0" : "+r"(r0) : "r"(r1), "r"(r2), "r"(r3), "r"(r7) : "memory");
  return r0;
#elif defined(__aarch64__)
  register long x0 asm("x0") = a;
  register long x1 asm("x1") = b;
  register long x2 asm("x2") = c;
  register long x3 asm("x3") = d;
  register long x8 asm("x8") = number;
  asm volatile("svc 0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x3), "r"(x8) : "memory");
  return x0;
#elif defined(__x86_64__)
  register long r10 asm("r10") = d;
  asm volatile("syscall"
               : "+a"(number)
               : "D"(a), "S"(b), "d"(c), "r"(r10)
               : "rcx", "r11", "memory");
  return number;
#endif
}

// Each argument is a number or a pointer.
template <class A = long, class B = long, class C = long, class D = long>
[[gnu::always_inline]] inline long call(long number, A a = 0, B b = 0, C c = 0, D d = 0) {
  return call_kernel((long)a, (long)b, (long)c, (long)d, number);
}

}  // namespace boardtap::arch
