; Every thread calls this with the same launch, and takes tasks from it until none is left.
; A task is one vector's worth of batches in one block of paths. It adds its paths to their sums in
; order, so neither the number of threads nor the vector's width changes a bit of the result.

%Launch = type {
  ptr, ptr, ptr,  ; inputs, sums [block, slot, batch], outputs
  i64, i64,       ; the seed, and the number of the path at position 0: a multiple of $batches
  i64, i64,       ; the first position to run, and the one after the last
  i64, i64, i64,  ; positions in a block, blocks, slots
  i64, i64        ; the next task, and a flag that stops every thread
}

; %failure receives the number of the check that failed, then the path's position.
; Only with a frame pointer does LLVM align the stack for the vectors that it spills.
define void @kernel(ptr %launch, ptr %accumulators, ptr %failure) nounwind "frame-pointer"="all" {
entry:
$enter
  %fields = load %Launch, ptr %launch
  %inputs = extractvalue %Launch %fields, 0
  %sums = extractvalue %Launch %fields, 1
  %outputs = extractvalue %Launch %fields, 2
  %seed = extractvalue %Launch %fields, 3
  %origin = extractvalue %Launch %fields, 4
  %begin = extractvalue %Launch %fields, 5
  %end = extractvalue %Launch %fields, 6
  %block_size = extractvalue %Launch %fields, 7
  %blocks = extractvalue %Launch %fields, 8
  %slots = extractvalue %Launch %fields, 9
  %next_task = getelementptr %Launch, ptr %launch, i64 0, i32 10
  %stop = getelementptr %Launch, ptr %launch, i64 0, i32 11
  %failed_path = getelementptr i64, ptr %failure, i64 1
  %seed_low = trunc i64 %seed to i32
  %seed_upper = lshr i64 %seed, 32
  %seed_high = trunc i64 %seed_upper to i32
  %slot_bytes = mul i64 %slots, 8
  %sum_bytes = mul i64 %slot_bytes, $width
  %padded_bytes = add i64 %sum_bytes, 63
  %aligned_bytes = and i64 %padded_bytes, -64
  %locals = getelementptr i8, ptr %accumulators, i64 %aligned_bytes
$prologue
  br label %take

take:
  %task = atomicrmw add ptr %next_task, i64 1 monotonic
  %block = udiv i64 %task, $groups
  %group = urem i64 %task, $groups
  %batch = mul i64 %group, $width
  %block_start = mul i64 %block, %block_size
  %block_limit = add i64 %block_start, %block_size
  %block_end = call i64 @llvm.smin.i64(i64 %block_limit, i64 %end)
  %task_start = add i64 %block_start, %batch
  %in_launch = icmp ult i64 %block, %blocks
  %in_range = icmp slt i64 %task_start, %end
  %wanted = and i1 %in_launch, %in_range
  br i1 %wanted, label %open, label %done

open:
  %first_slot = mul i64 %block, %slots
  %block_sums = getelementptr [$batches x double], ptr %sums, i64 %first_slot
  %task_sums = getelementptr double, ptr %block_sums, i64 %batch
  call void @copy_rows(ptr %accumulators, i64 $width, ptr %task_sums, i64 $batches, i64 %slots)
  br label %round

round:
  %position = phi i64 [%task_start, %open], [%next_position, %carry_on]
  %row = sub i64 %position, %begin
  %lanes_before = sub i64 0, %row
  %lanes_left = sub i64 %end, %position
  %skipped = call i64 @llvm.smax.i64(i64 %lanes_before, i64 0)
  %filled = call i64 @llvm.smin.i64(i64 %lanes_left, i64 $width)
  %first_lane = trunc i64 %skipped to i32
  %lane_count = trunc i64 %filled to i32
  %last_lane = sub i32 %lane_count, 1
  %path = add i64 %origin, %position
  %path_low = trunc i64 %path to i32
  %path_upper = lshr i64 %path, 32
  %path_high = trunc i64 %path_upper to i32
  %whole_point = udiv i64 %path, $batches
  %point = trunc i64 %whole_point to i32
  %occupied = icmp slt i64 %skipped, %filled
  br i1 %occupied, label %paths, label %advance

paths:
$body
  br label %advance

advance:
  %next_position = add i64 %position, $batches
  %more = icmp slt i64 %next_position, %block_end
  %stop_flag = load atomic i64, ptr %stop monotonic, align 8
  %stopped = icmp ne i64 %stop_flag, 0
  br i1 %stopped, label %done, label %carry_on, !prof !0

carry_on:
  br i1 %more, label %round, label %close

close:
  call void @copy_rows(ptr %task_sums, i64 $batches, ptr %accumulators, i64 $width, i64 %slots)
  br label %take

failed:
  %failed_lanes = load i64, ptr %failed_path
  %lowest_lane = call i64 @llvm.cttz.i64(i64 %failed_lanes, i1 false)
  %real_lane = call i64 @llvm.smax.i64(i64 %lowest_lane, i64 %skipped)
  %failed_position = add i64 %position, %real_lane
  store i64 %failed_position, ptr %failed_path
  store atomic i64 1, ptr %stop monotonic, align 8
  br label %done

done:
$leave
  ret void
}

define internal void @copy_rows(ptr %target, i64 %target_stride, ptr %source, i64 %source_stride, i64 %rows) nounwind {
entry:
  %empty = icmp eq i64 %rows, 0
  br i1 %empty, label %done, label %copy

copy:
  %row = phi i64 [0, %entry], [%next_row, %copy]
  %from_offset = mul i64 %row, %source_stride
  %to_offset = mul i64 %row, %target_stride
  %from = getelementptr double, ptr %source, i64 %from_offset
  %to = getelementptr double, ptr %target, i64 %to_offset
  %numbers = load <$width x double>, ptr %from, align 8
  store <$width x double> %numbers, ptr %to, align 8
  %next_row = add i64 %row, 1
  %more = icmp ult i64 %next_row, %rows
  br i1 %more, label %copy, label %done

done:
  ret void
}

$declarations

; Branch weights: rarely taken, and nearly always taken.
!0 = !{!"branch_weights", i32 1, i32 100000}
!1 = !{!"branch_weights", i32 100000, i32 1}
