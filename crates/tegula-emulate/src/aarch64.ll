; Linux system calls on AArch64. The sixth argument is always zero.

@mmap = private constant i64 222
@mprotect = private constant i64 226
@writev = private constant i64 66
@exit = private constant i64 93

define internal i64 @syscall(ptr %call, i64 %first, i64 %second, i64 %third, i64 %fourth, i64 %fifth) nounwind {
  %number = load i64, ptr %call
  %result = call i64 asm sideeffect "svc #0", "={x0},{x8},{x0},{x1},{x2},{x3},{x4},{x5},~{memory}"
    (i64 %number, i64 %first, i64 %second, i64 %third, i64 %fourth, i64 %fifth, i64 0)
  ret i64 %result
}
