// What NVRTC 12.6, 13.2 and 13.5 define before a source, as far as headers test for it. A test compares
// each macro with the real library. `predefined.rs` has defined the version and the architecture.
#define __CUDACC__ 1
#define __CUDACC_RTC__ 1
#define __CUDANVVM__ 1
#define __CUDACC_RTC_BUILTIN_VECTOR_TYPES__ 1
#define __NVCC_DIAG_PRAGMA_SUPPORT__ 1
#define __NV_BUILTIN_INITIALIZER_LIST 1
#define __NV_BUILTIN_MOVE_FORWARD 1
#define __EDG__ 1
#define __EXCEPTIONS 1
#define __RTTI 1
#define __LP64__ 1
#define __SIGNED_CHARS__ 1
#define __STDC__ 1
#define __STDC_HOSTED__ 1
#define _WCHAR_T 1
#define __CUDA_PREC_DIV 1
#define __CUDA_PREC_SQRT 1
#define __CUDA_FTZ 0
#define __USE_FAST_MATH__ 0
#define NULL 0
#define __CUDA_API_VER_MAJOR__ __CUDACC_VER_MAJOR__
#define __CUDA_API_VER_MINOR__ __CUDACC_VER_MINOR__
#define __CUDART_API_VERSION CUDART_VERSION
#define __CUDA_ARCH_LIST__ __CUDA_ARCH__
#define __CUDA_MINIMUM_ARCH__ __CUDA_ARCH__
#define NV_TARGET_MINIMUM_SM_INTEGER (__CUDA_ARCH__ / 10)
#define __CUDA_ARCH_HAS_FEATURE__(name) __CUDA_ARCH_FEAT_##name
#if CUDART_VERSION >= 12090
#define __EDG_VERSION__ 607
#define __CUDACC_DEVICE_ATOMIC_BUILTINS__ 1
#define __CUDA_HAS_ARCH_SPECIFIC(n) (__CUDA_ARCH_SPECIFIC__ == n##0)
#define __CUDA_HAS_ARCH_FAMILY_SPECIFIC(n) (__CUDA_ARCH_FAMILY_SPECIFIC__ == n##0)
#else
#define __EDG_VERSION__ 606
#endif
#if CUDART_VERSION >= 13050
#define __EDG_VERSION__ 608
#endif

// Only that these are defined matters.
#define __CUDACC_VER_BUILD__ __CUDACC_VER_BUILD__
#define __BASE_FILE__ __BASE_FILE__
#define __FILE__ __FILE__
#define __LINE__ __LINE__
#define __INCLUDE_LEVEL__ __INCLUDE_LEVEL__
#define __DATE__ __DATE__
#define __TIME__ __TIME__
#define __host__
#define __device__
#define __global__
#define __shared__
#define __constant__
#define __managed__
#define __grid_constant__
#define __forceinline__
#define __noinline__
#define __align__
#define __launch_bounds__
#define CUDARTAPI
#define assert
#define va_arg
#define va_copy
#define va_end
#define va_start
#define NV_IF_TARGET
#define NV_IF_ELSE_TARGET
#define NV_DISPATCH_TARGET

// The guards of the toolkit's headers that are built in.
#define __COMMON_FUNCTIONS_H__
#define __CUDA_RUNTIME_API_H__
#define __CUDA_RUNTIME_H__
#define __DEVICE_ATOMIC_FUNCTIONS_H__
#define __DEVICE_DOUBLE_FUNCTIONS_H__
#define __DEVICE_FUNCTIONS_H__
#define __DEVICE_LAUNCH_PARAMETERS_H__
#define __DEVICE_TYPES_H__
#define __DRIVER_TYPES_H__
#define __HOST_CONFIG_H__
#define __HOST_DEFINES_H__
#define __LIBRARY_TYPES_H__
#define __MATH_FUNCTIONS_H__
#define __NV_TARGET_H
#define _NV__TARGET_MACROS
#define __SURFACE_TYPES_H__
#define __TEXTURE_TYPES_H__
#define __VECTOR_FUNCTIONS_H__
#define __VECTOR_TYPES_H__

// A name that is not listed gives 0.
#define __has_builtin(name) __nvrtc_builtin_##name
#define __has_cpp_attribute(name) __nvrtc_cpp_attribute_##name
#if CUDART_VERSION < 13050
#define __has_feature(name) __nvrtc_feature_##name
#define __has_extension(name) __nvrtc_feature_##name
#define __has_attribute(name) __nvrtc_attribute_##name
#define __is_identifier(name) 1
#endif
#define __nvrtc_builtin___add_lvalue_reference 1
#define __nvrtc_builtin___add_pointer 1
#define __nvrtc_builtin___add_rvalue_reference 1
#define __nvrtc_builtin___builtin_addressof 1
#define __nvrtc_builtin___builtin_assume 1
#define __nvrtc_builtin___builtin_assume_aligned 1
#define __nvrtc_builtin___builtin_bit_cast 1
#define __nvrtc_builtin___builtin_expect 1
#define __nvrtc_builtin___builtin_is_constant_evaluated 1
#define __nvrtc_builtin___builtin_isfinite 1
#define __nvrtc_builtin___builtin_isinf 1
#define __nvrtc_builtin___builtin_isnan 1
#define __nvrtc_builtin___builtin_unreachable 1
#define __nvrtc_builtin___decay 1
#define __nvrtc_builtin___is_assignable 1
#define __nvrtc_builtin___is_constructible 1
#define __nvrtc_builtin___is_convertible_to 1
#define __nvrtc_builtin___is_destructible 1
#define __nvrtc_builtin___is_function 1
#define __nvrtc_builtin___is_nothrow_assignable 1
#define __nvrtc_builtin___is_nothrow_constructible 1
#define __nvrtc_builtin___is_nothrow_destructible 1
#define __nvrtc_builtin___is_trivially_destructible 1
#define __nvrtc_builtin___make_signed 1
#define __nvrtc_builtin___make_unsigned 1
#define __nvrtc_builtin___remove_all_extents 1
#define __nvrtc_builtin___remove_const 1
#define __nvrtc_builtin___remove_cv 1
#define __nvrtc_builtin___remove_cvref 1
#define __nvrtc_builtin___remove_extent 1
#define __nvrtc_builtin___remove_pointer 1
#define __nvrtc_builtin___remove_reference 1
#define __nvrtc_builtin___remove_reference_t 1
#define __nvrtc_builtin___remove_volatile 1
#define __nvrtc_feature_cxx_alignas 1
#define __nvrtc_feature_cxx_noexcept 1
#define __nvrtc_feature_cxx_relaxed_constexpr 1
#define __nvrtc_feature_cxx_rtti 1
#define __nvrtc_feature_cxx_rvalue_references 1
#define __nvrtc_feature_cxx_static_assert 1
#define __nvrtc_feature_cxx_thread_local 1
#define __nvrtc_attribute_deprecated 1
#define __nvrtc_attribute_fallthrough 1
#define __nvrtc_attribute_noreturn 1
#define __nvrtc_cpp_attribute_carries_dependency 200809
#define __nvrtc_cpp_attribute_noreturn 200809
#define __nvrtc_cpp_attribute_deprecated 201309
#define __nvrtc_cpp_attribute_fallthrough 201603
#define __nvrtc_cpp_attribute_maybe_unused (__cplusplus >= 201703L ? 201603 : 0)
#define __nvrtc_cpp_attribute_nodiscard (__cplusplus >= 201703L ? 201907 : 0)
#define __nvrtc_cpp_attribute_likely 201803
#define __nvrtc_cpp_attribute_unlikely 201803
#define __nvrtc_cpp_attribute_no_unique_address (__cplusplus >= 202002L ? 201803 : 0)

#if __cplusplus >= 201103L
#define __cpp_alias_templates 200704L
#define __cpp_attributes 200809L
#define __cpp_constexpr 200704L
#define __cpp_decltype 200707L
#define __cpp_delegating_constructors 200604L
#define __cpp_exceptions 199711L
#define __cpp_inheriting_constructors 201511L
#define __cpp_initializer_lists 200806L
#define __cpp_lambdas 200907L
#define __cpp_nsdmi 200809L
#define __cpp_range_based_for 200907L
#define __cpp_raw_strings 200710L
#define __cpp_ref_qualifiers 200710L
#define __cpp_rtti 199711L
#define __cpp_rvalue_references 200610L
#define __cpp_static_assert 200410L
#define __cpp_threadsafe_static_init 200806L
#define __cpp_unicode_characters 200704L
#define __cpp_unicode_literals 200710L
#define __cpp_user_defined_literals 200809L
#define __cpp_variadic_templates 200704L
#endif
#if __cplusplus >= 201402L
#define __cpp_aggregate_nsdmi 201304L
#define __cpp_binary_literals 201304L
#define __cpp_constexpr 201304L
#define __cpp_decltype_auto 201304L
#define __cpp_generic_lambdas 201304L
#define __cpp_init_captures 201304L
#define __cpp_return_type_deduction 201304L
#define __cpp_sized_deallocation 201309L
#define __cpp_template_template_args 201611L
#define __cpp_variable_templates 201304L
#endif
#if __cplusplus >= 201703L
#define __cpp_aggregate_bases 201603L
#define __cpp_aligned_new 201606L
#define __cpp_capture_star_this 201603L
#define __cpp_constexpr 201603L
#define __cpp_deduction_guides 201703L
#define __cpp_enumerator_attributes 201411L
#define __cpp_fold_expressions 201603L
#define __cpp_guaranteed_copy_elision 201606L
#define __cpp_hex_float 201603L
#define __cpp_if_constexpr 201606L
#define __cpp_inline_variables 201606L
#define __cpp_namespace_attributes 201411L
#define __cpp_nested_namespace_definitions 201411L
#define __cpp_noexcept_function_type 201510L
#define __cpp_nontype_template_args 201411L
#define __cpp_nontype_template_parameter_auto 201606L
#define __cpp_range_based_for 201603L
#define __cpp_static_assert 201411L
#define __cpp_structured_bindings 201606L
#define __cpp_variadic_using 201611L
#endif
#if __cplusplus >= 202002L
#define __cpp_aggregate_paren_init 201902L
#define __cpp_char8_t 201811L
#define __cpp_concepts 202002L
#define __cpp_conditional_explicit 201806L
#define __cpp_consteval 201811L
#define __cpp_constexpr 201907L
#define __cpp_constexpr_dynamic_alloc 201907L
#define __cpp_constinit 201907L
#define __cpp_deduction_guides 201907L
#define __cpp_designated_initializers 201707L
#define __cpp_explicit_bool 201806L
#define __cpp_generic_lambdas 201707L
#define __cpp_impl_destroying_delete 201806L
#define __cpp_impl_three_way_comparison 201907L
#define __cpp_init_captures 201803L
#define __cpp_nontype_template_args 201911L
#define __cpp_using_enum 201907L
#endif
#if CUDART_VERSION >= 13050 && __cplusplus >= 201402L
#define __cpp_digit_separators 201309L
#endif
#if CUDART_VERSION >= 13050 && __cplusplus >= 202002L
#define __cpp_char8_t 202207L
#define __cpp_consteval 202211L
#define __cpp_constexpr_in_decltype 201711L
#endif
#if __cplusplus >= 202302L
#define __cpp_auto_cast 202110L
#define __cpp_constexpr 202211L
#define __cpp_explicit_this_parameter 202110L
#define __cpp_if_consteval 202106L
#define __cpp_implicit_move 202207L
#define __cpp_multidimensional_subscript 202211L
#define __cpp_named_character_escapes 202207L
#define __cpp_range_based_for 202211L
#define __cpp_size_t_suffix 202011L
#define __cpp_static_call_operator 202207L
#define __STDCPP_BFLOAT16_T__ 1
#define __STDCPP_FLOAT16_T__ 1
#define __STDCPP_FLOAT32_T__ 1
#define __STDCPP_FLOAT64_T__ 1
#define __STDCPP_FLOAT128_T__ 1
#endif
