/* Lays out the small kernel with the marks that a real one has. */
ENTRY(start_kernel)
SECTIONS {
  . = 0x40008000;
  .text : {
    _stext = .;
    *(.text .text.*)
    __kprobes_text_start = .; *(.kprobes.text) __kprobes_text_end = .;
    _etext = .;
  }
  .rodata : { *(.rodata .rodata.*) }
  .note : { *(.note.gnu.build-id) }
  .init.text : { __init_begin = .; _sinittext = .; *(.init.text) _einittext = .; }
  . = ALIGN(0x10000);
  .init.data : {
    *(.init.data)
    . = ALIGN(8);
    __start_kprobe_blacklist = .; *(_kprobe_blacklist) __stop_kprobe_blacklist = .;
    __start___ex_table = .; *(__ex_table) __stop___ex_table = .;
  }
  .percpu : { __per_cpu_start = .; *(.percpu) __per_cpu_end = .; __init_end = .; }
  .data : { *(.data .data.*) }
  .bss : { *(.bss .bss.*) }
}
