; Sums one constant of each width, reached in each way that the loader links, into its one argument.

@padding = internal constant [5000 x i8] zeroinitializer
@byte = internal constant i8 1
@short = internal constant i16 20
@word = internal constant i32 300
@long = internal constant i64 4000
@pair = internal constant <2 x i64> <i64 20000, i64 30000>
@table = internal constant ptr @far
@relative = internal constant i32
  trunc (i64 sub (i64 ptrtoint (ptr @near to i64), i64 ptrtoint (ptr @relative to i64)) to i32)

define internal i64 @near() noinline {
  ret i64 600000
}

define internal i64 @far() noinline section ".text.far" {
  %base = tail call i64 @near()
  ret i64 %base
}

define i32 @entry(ptr %arguments, ptr %services) {
  %byte = load volatile i8, ptr @byte
  %short = load volatile i16, ptr @short
  %word = load volatile i32, ptr @word
  %long = load volatile i64, ptr @long
  %pair = load volatile <2 x i64>, ptr @pair
  %byte.wide = zext i8 %byte to i64
  %short.wide = zext i16 %short to i64
  %word.wide = zext i32 %word to i64
  %pair.sum = call i64 @llvm.vector.reduce.add.v2i64(<2 x i64> %pair)

  %direct = call i64 @far()
  %absolute = load volatile ptr, ptr @table
  %indirect = call i64 %absolute()
  %distance = load volatile i32, ptr @relative
  %found = getelementptr i8, ptr @relative, i32 %distance
  %relative = call i64 %found()

  %sum.1 = add i64 %byte.wide, %short.wide
  %sum.2 = add i64 %sum.1, %word.wide
  %sum.3 = add i64 %sum.2, %long
  %sum.4 = add i64 %sum.3, %pair.sum
  %sum.5 = add i64 %sum.4, %direct
  %sum.6 = add i64 %sum.5, %indirect
  %sum = add i64 %sum.6, %relative
  %out = load ptr, ptr %arguments
  store i64 %sum, ptr %out
  ret i32 0
}
