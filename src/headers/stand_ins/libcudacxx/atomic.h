#pragma once
#include <type_traits>
#include <cuda/std/atomic>
namespace std {
using __cu::atomic, __cu::atomic_ref, __cu::atomic_flag, __cu::atomic_thread_fence, __cu::memory_order,
    __cu::memory_order_relaxed, __cu::memory_order_consume, __cu::memory_order_acquire, __cu::memory_order_release,
    __cu::memory_order_acq_rel, __cu::memory_order_seq_cst;
}
