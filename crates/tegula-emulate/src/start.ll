; The program around an emulated kernel: serial services, made of raw system calls.
; The architecture's own file supplies @syscall and the calls' numbers.

; The entry, its arguments, the number of buffers, and an iovec for each buffer.
%Control = type { ptr, ptr, i64, [0 x { ptr, i64 }] }

define void @_start() noreturn nounwind "stackrealign" {
  %services = alloca { ptr, ptr, i64 }
  store { ptr, ptr, i64 } { ptr @workspace, ptr @run, i64 1 }, ptr %services

  %control = load ptr, ptr @control
  %header = load { ptr, ptr, i64 }, ptr %control
  %entry = extractvalue { ptr, ptr, i64 } %header, 0
  %arguments = extractvalue { ptr, ptr, i64 } %header, 1
  %count = extractvalue { ptr, ptr, i64 } %header, 2
  %status = call i32 %entry(ptr %arguments, ptr %services)

  %buffers = getelementptr %Control, ptr %control, i64 0, i32 3
  %buffers.address = ptrtoint ptr %buffers to i64
  call i64 @syscall(ptr @writev, i64 1, i64 %buffers.address, i64 %count, i64 0, i64 0)

  ; The emulator exits with 1 on errors of its own, so out of memory is told by 12, which is ENOMEM.
  %done = icmp eq i32 %status, 0
  %code = select i1 %done, i64 0, i64 12
  call i64 @syscall(ptr @exit, i64 %code, i64 0, i64 0, i64 0, i64 0)
  unreachable
}

define internal i64 @round_up(i64 %bytes, i64 %unit) nounwind {
  %slack = sub i64 %unit, 1
  %padded = add i64 %bytes, %slack
  %mask = sub i64 0, %unit
  %rounded = and i64 %padded, %mask
  ret i64 %rounded
}

define internal void @fill(ptr %block, i64 %bytes, i8 %value) nounwind {
start:
  br label %test
test:
  %index = phi i64 [0, %start], [%next, %body]
  %more = icmp ult i64 %index, %bytes
  br i1 %more, label %body, label %done
body:
  %at = getelementptr i8, ptr %block, i64 %index
  store volatile i8 %value, ptr %at
  %next = add i64 %index, 1
  br label %test
done:
  ret void
}

; A block of NaNs, aligned to 64 bytes, that ends where a forbidden page begins; or null.
define internal ptr @allocate(i64 %bytes) nounwind {
start:
  %absurd = icmp ugt i64 %bytes, 1073741824
  br i1 %absurd, label %fail, label %map
map:
  %usable = call i64 @round_up(i64 %bytes, i64 65536)
  %length = add i64 %usable, 65536
  ; PROT_NONE, and MAP_PRIVATE | MAP_ANONYMOUS.
  %base = call i64 @syscall(ptr @mmap, i64 0, i64 %length, i64 0, i64 34, i64 -1)
  %refused = icmp slt i64 %base, 0
  br i1 %refused, label %fail, label %open
open:
  ; PROT_READ | PROT_WRITE.
  call i64 @syscall(ptr @mprotect, i64 %base, i64 %usable, i64 3, i64 0, i64 0)
  %size = call i64 @round_up(i64 %bytes, i64 64)
  %end = add i64 %base, %usable
  %address = sub i64 %end, %size
  %block = inttoptr i64 %address to ptr
  call void @fill(ptr %block, i64 %size, i8 -1)
  ret ptr %block
fail:
  ret ptr null
}

define internal ptr @workspace(ptr %services, i64 %bytes, i64 %zeroed_prefix) nounwind {
  %block = call ptr @allocate(i64 %bytes)
  %refused = icmp eq ptr %block, null
  %prefix = call i64 @llvm.umin.i64(i64 %bytes, i64 %zeroed_prefix)
  %zeroed = select i1 %refused, i64 0, i64 %prefix
  call void @fill(ptr %block, i64 %zeroed, i8 0)
  ret ptr %block
}

; Runs the later half of the programs first, as a pool may.
define internal i32 @run(ptr %services, ptr %task, ptr %environment, i64 %programs, i64 %scratch_bytes, i64 %nanoseconds) nounwind {
start:
  %none = icmp eq i64 %programs, 0
  br i1 %none, label %done, label %prepare
prepare:
  %scratch = call ptr @allocate(i64 %scratch_bytes)
  %refused = icmp eq ptr %scratch, null
  br i1 %refused, label %fail, label %later
later:
  %half = lshr i64 %programs, 1
  call void %task(ptr %environment, ptr %scratch, i64 %half, i64 %programs)
  %single = icmp eq i64 %half, 0
  br i1 %single, label %done, label %earlier
earlier:
  call void %task(ptr %environment, ptr %scratch, i64 0, i64 %half)
  br label %done
done:
  ret i32 0
fail:
  ret i32 1
}
