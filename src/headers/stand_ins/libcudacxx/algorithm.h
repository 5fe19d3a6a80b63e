#pragma once
#include <utility>
#include <iterator>
#include <memory>
#if __has_include(<cuda/std/algorithm>)
#include <cuda/std/algorithm>
#else
#include <cuda/std/__algorithm_>
#endif
namespace std {
using __cu::min, __cu::max, __cu::minmax, __cu::clamp, __cu::min_element, __cu::max_element, __cu::minmax_element,
    __cu::all_of, __cu::any_of, __cu::none_of, __cu::for_each, __cu::for_each_n, __cu::find, __cu::find_if,
    __cu::find_if_not, __cu::find_end, __cu::find_first_of, __cu::adjacent_find, __cu::count, __cu::count_if,
    __cu::mismatch, __cu::equal, __cu::search, __cu::search_n, __cu::copy, __cu::copy_if, __cu::copy_n,
    __cu::copy_backward, __cu::move_backward, __cu::fill, __cu::fill_n, __cu::transform, __cu::generate,
    __cu::generate_n, __cu::remove, __cu::remove_if, __cu::remove_copy, __cu::remove_copy_if, __cu::replace,
    __cu::replace_if, __cu::replace_copy, __cu::replace_copy_if, __cu::swap_ranges, __cu::iter_swap, __cu::reverse,
    __cu::reverse_copy, __cu::rotate, __cu::rotate_copy, __cu::unique, __cu::unique_copy, __cu::is_partitioned,
    __cu::partition, __cu::partition_copy, __cu::partition_point, __cu::is_sorted, __cu::is_sorted_until,
    __cu::partial_sort, __cu::partial_sort_copy, __cu::lower_bound, __cu::upper_bound, __cu::binary_search,
    __cu::equal_range, __cu::merge, __cu::includes, __cu::set_difference, __cu::set_intersection,
    __cu::set_symmetric_difference, __cu::set_union, __cu::is_heap, __cu::is_heap_until, __cu::make_heap,
    __cu::push_heap, __cu::pop_heap, __cu::sort_heap, __cu::lexicographical_compare, __cu::is_permutation,
    __cu::next_permutation, __cu::prev_permutation;

// Importing libcu++'s move would clash with the one that NVRTC has built in.
template <class In, class Out> __device__ constexpr Out move(In first, In last, Out out) {
    return __cu::move(first, last, out);
}
}
