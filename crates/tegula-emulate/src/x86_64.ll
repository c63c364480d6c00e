; Linux system calls on x86-64. The sixth argument is always zero.

@mmap = private constant i64 9
@mprotect = private constant i64 10
@writev = private constant i64 20
@exit = private constant i64 60

define internal i64 @syscall(ptr %call, i64 %first, i64 %second, i64 %third, i64 %fourth, i64 %fifth) nounwind {
  %number = load i64, ptr %call
  %result = call i64 asm sideeffect "syscall", "={rax},{rax},{rdi},{rsi},{rdx},{r10},{r8},{r9},~{rcx},~{r11},~{memory}"
    (i64 %number, i64 %first, i64 %second, i64 %third, i64 %fourth, i64 %fifth, i64 0)
  ret i64 %result
}
