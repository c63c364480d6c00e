; Arguments: x, y, a number of rows, and the bytes of workspace and of scratch.
; For each row of four floats, y = x * [1.5, 2.5, 3.5, 4.5] + 0.1 + the workspace's first float, a zero.

define internal void @task(ptr %environment, ptr %scratch, i64 %first, i64 %end) {
start:
  %pointers = load [3 x ptr], ptr %environment
  %x = extractvalue [3 x ptr] %pointers, 0
  %y = extractvalue [3 x ptr] %pointers, 1
  %workspace = extractvalue [3 x ptr] %pointers, 2
  %zero = load float, ptr %workspace
  %bias = fadd float %zero, 0x3FB99999A0000000
  %lane = insertelement <4 x float> poison, float %bias, i64 0
  %biases = shufflevector <4 x float> %lane, <4 x float> poison, <4 x i32> zeroinitializer
  br label %loop
loop:
  %row = phi i64 [%first, %start], [%next, %loop]
  %x.at = getelementptr <4 x float>, ptr %x, i64 %row
  %y.at = getelementptr <4 x float>, ptr %y, i64 %row
  %value = load <4 x float>, ptr %x.at, align 4
  %result = call <4 x float> @llvm.fma.v4f32(
    <4 x float> %value, <4 x float> <float 1.5, float 2.5, float 3.5, float 4.5>, <4 x float> %biases)
  store volatile <4 x float> %result, ptr %scratch
  %kept = load volatile <4 x float>, ptr %scratch
  store <4 x float> %kept, ptr %y.at, align 4
  %next = add i64 %row, 1
  %more = icmp ult i64 %next, %end
  br i1 %more, label %loop, label %done
done:
  ret void
}

define i32 @entry(ptr %arguments, ptr %services) {
start:
  %environment = alloca { i64, i64, ptr }
  %words = load [5 x i64], ptr %arguments
  %x = extractvalue [5 x i64] %words, 0
  %y = extractvalue [5 x i64] %words, 1
  %rows = extractvalue [5 x i64] %words, 2
  %workspace.bytes = extractvalue [5 x i64] %words, 3
  %scratch.bytes = extractvalue [5 x i64] %words, 4
  %table = load { ptr, ptr }, ptr %services
  %allocate = extractvalue { ptr, ptr } %table, 0
  %run = extractvalue { ptr, ptr } %table, 1
  %workspace = call ptr %allocate(ptr %services, i64 %workspace.bytes, i64 4)
  %refused = icmp eq ptr %workspace, null
  br i1 %refused, label %fail, label %work
work:
  %with.x = insertvalue { i64, i64, ptr } poison, i64 %x, 0
  %with.y = insertvalue { i64, i64, ptr } %with.x, i64 %y, 1
  %whole = insertvalue { i64, i64, ptr } %with.y, ptr %workspace, 2
  store { i64, i64, ptr } %whole, ptr %environment
  %status = call i32 %run(ptr %services, ptr @task, ptr %environment, i64 %rows, i64 %scratch.bytes, i64 0)
  ret i32 %status
fail:
  ret i32 1
}
