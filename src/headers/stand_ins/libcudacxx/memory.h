#pragma once
#include <new>
#include <utility>
#if __has_include(<cuda/std/memory>)
#include <cuda/std/memory>
#else
#include <cuda/std/__memory_>
#endif
namespace std {
using __cu::addressof, __cu::align, __cu::allocator, __cu::allocator_traits, __cu::pointer_traits, __cu::to_address,
    __cu::destroy_at, __cu::destroy, __cu::destroy_n, __cu::uninitialized_copy, __cu::uninitialized_fill;
#if CCCL_VERSION >= 2008000
using __cu::assume_aligned;
#endif
}
