#pragma once
#include <cstddef>
#include <cuda/std/type_traits>
namespace std {
namespace __cu = ::cuda::std;
using __cu::integral_constant, __cu::bool_constant, __cu::true_type, __cu::false_type, __cu::void_t, __cu::declval,
    __cu::is_constant_evaluated, __cu::is_void, __cu::is_void_v, __cu::is_null_pointer, __cu::is_null_pointer_v,
    __cu::is_integral, __cu::is_integral_v, __cu::is_floating_point, __cu::is_floating_point_v, __cu::is_array,
    __cu::is_array_v, __cu::is_enum, __cu::is_enum_v, __cu::is_union, __cu::is_union_v, __cu::is_class,
    __cu::is_class_v, __cu::is_function, __cu::is_function_v, __cu::is_pointer, __cu::is_pointer_v,
    __cu::is_lvalue_reference, __cu::is_lvalue_reference_v, __cu::is_rvalue_reference, __cu::is_rvalue_reference_v,
    __cu::is_member_object_pointer, __cu::is_member_object_pointer_v, __cu::is_member_function_pointer,
    __cu::is_member_function_pointer_v, __cu::is_fundamental, __cu::is_fundamental_v, __cu::is_arithmetic,
    __cu::is_arithmetic_v, __cu::is_scalar, __cu::is_scalar_v, __cu::is_object, __cu::is_object_v, __cu::is_compound,
    __cu::is_compound_v, __cu::is_reference, __cu::is_reference_v, __cu::is_member_pointer, __cu::is_member_pointer_v,
    __cu::is_const, __cu::is_const_v, __cu::is_volatile, __cu::is_volatile_v, __cu::is_trivial, __cu::is_trivial_v,
    __cu::is_trivially_copyable, __cu::is_trivially_copyable_v, __cu::is_standard_layout, __cu::is_standard_layout_v,
    __cu::is_empty, __cu::is_empty_v, __cu::is_polymorphic, __cu::is_polymorphic_v, __cu::is_abstract,
    __cu::is_abstract_v, __cu::is_final, __cu::is_final_v, __cu::is_aggregate, __cu::is_aggregate_v, __cu::is_signed,
    __cu::is_signed_v, __cu::is_unsigned, __cu::is_unsigned_v, __cu::is_bounded_array, __cu::is_bounded_array_v,
    __cu::is_unbounded_array, __cu::is_unbounded_array_v, __cu::has_unique_object_representations,
    __cu::has_unique_object_representations_v, __cu::has_virtual_destructor, __cu::has_virtual_destructor_v,
    __cu::is_constructible, __cu::is_constructible_v, __cu::is_trivially_constructible,
    __cu::is_trivially_constructible_v, __cu::is_nothrow_constructible, __cu::is_nothrow_constructible_v,
    __cu::is_default_constructible, __cu::is_default_constructible_v, __cu::is_trivially_default_constructible,
    __cu::is_trivially_default_constructible_v, __cu::is_nothrow_default_constructible,
    __cu::is_nothrow_default_constructible_v, __cu::is_copy_constructible, __cu::is_copy_constructible_v,
    __cu::is_trivially_copy_constructible, __cu::is_trivially_copy_constructible_v, __cu::is_nothrow_copy_constructible,
    __cu::is_nothrow_copy_constructible_v, __cu::is_move_constructible, __cu::is_move_constructible_v,
    __cu::is_trivially_move_constructible, __cu::is_trivially_move_constructible_v, __cu::is_nothrow_move_constructible,
    __cu::is_nothrow_move_constructible_v, __cu::is_assignable, __cu::is_assignable_v, __cu::is_trivially_assignable,
    __cu::is_trivially_assignable_v, __cu::is_nothrow_assignable, __cu::is_nothrow_assignable_v,
    __cu::is_copy_assignable, __cu::is_copy_assignable_v, __cu::is_trivially_copy_assignable,
    __cu::is_trivially_copy_assignable_v, __cu::is_nothrow_copy_assignable, __cu::is_nothrow_copy_assignable_v,
    __cu::is_move_assignable, __cu::is_move_assignable_v, __cu::is_trivially_move_assignable,
    __cu::is_trivially_move_assignable_v, __cu::is_nothrow_move_assignable, __cu::is_nothrow_move_assignable_v,
    __cu::is_destructible, __cu::is_destructible_v, __cu::is_trivially_destructible, __cu::is_trivially_destructible_v,
    __cu::is_nothrow_destructible, __cu::is_nothrow_destructible_v, __cu::is_swappable, __cu::is_swappable_v,
    __cu::is_nothrow_swappable, __cu::is_nothrow_swappable_v, __cu::alignment_of, __cu::alignment_of_v, __cu::rank,
    __cu::rank_v, __cu::extent, __cu::extent_v, __cu::is_same, __cu::is_same_v, __cu::is_base_of, __cu::is_base_of_v,
    __cu::is_convertible, __cu::is_convertible_v, __cu::is_invocable, __cu::is_invocable_v, __cu::is_invocable_r,
    __cu::is_invocable_r_v, __cu::is_nothrow_invocable, __cu::is_nothrow_invocable_v, __cu::conjunction,
    __cu::conjunction_v, __cu::disjunction, __cu::disjunction_v, __cu::negation, __cu::negation_v, __cu::remove_cv,
    __cu::remove_cv_t, __cu::remove_const, __cu::remove_const_t, __cu::remove_volatile, __cu::remove_volatile_t,
    __cu::add_cv, __cu::add_cv_t, __cu::add_const, __cu::add_const_t, __cu::add_volatile, __cu::add_volatile_t,
    __cu::remove_reference, __cu::remove_reference_t, __cu::add_lvalue_reference, __cu::add_lvalue_reference_t,
    __cu::add_rvalue_reference, __cu::add_rvalue_reference_t, __cu::remove_pointer, __cu::remove_pointer_t,
    __cu::add_pointer, __cu::add_pointer_t, __cu::make_signed, __cu::make_signed_t, __cu::make_unsigned,
    __cu::make_unsigned_t, __cu::remove_extent, __cu::remove_extent_t, __cu::remove_all_extents,
    __cu::remove_all_extents_t, __cu::aligned_storage, __cu::aligned_storage_t, __cu::decay, __cu::decay_t,
    __cu::remove_cvref, __cu::remove_cvref_t, __cu::enable_if, __cu::enable_if_t, __cu::conditional,
    __cu::conditional_t, __cu::underlying_type, __cu::underlying_type_t, __cu::invoke_result, __cu::invoke_result_t,
    __cu::type_identity, __cu::type_identity_t;

// Programs specialize this, which C++ does not allow through a using-declaration.
template <class... T> struct common_type : __cu::common_type<T...> {};
template <class... T> using common_type_t = typename common_type<T...>::type;
}
