#pragma once
#include <iterator>
#include <cuda/std/span>
namespace std {
using __cu::span, __cu::dynamic_extent, __cu::as_bytes, __cu::as_writable_bytes;
}
