#pragma once
#include <type_traits>
#include <cuda/std/iterator>
namespace std {
using __cu::input_iterator_tag, __cu::output_iterator_tag, __cu::forward_iterator_tag, __cu::bidirectional_iterator_tag,
    __cu::random_access_iterator_tag, __cu::contiguous_iterator_tag, __cu::reverse_iterator,
    __cu::make_reverse_iterator, __cu::move_iterator, __cu::make_move_iterator, __cu::back_insert_iterator,
    __cu::back_inserter, __cu::advance, __cu::distance, __cu::next, __cu::prev, __cu::begin, __cu::end, __cu::cbegin,
    __cu::cend, __cu::rbegin, __cu::rend, __cu::size, __cu::empty, __cu::data;
#if CCCL_VERSION >= 3000000
using __cu::ssize;
#endif

// Programs specialize this, which C++ does not allow through a using-declaration.
template <class T> struct iterator_traits : __cu::iterator_traits<T> {};
}
