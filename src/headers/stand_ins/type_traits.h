#ifndef SDFG_STAND_IN_TYPE_TRAITS
#define SDFG_STAND_IN_TYPE_TRAITS
#include <cstddef>
namespace std {
template <class T, T Value> struct integral_constant {
    static constexpr T value = Value;
    typedef T value_type;
    typedef integral_constant type;
    __device__ constexpr operator T() const noexcept { return Value; }
    __device__ constexpr T operator()() const noexcept { return Value; }
};
template <bool Value> using bool_constant = integral_constant<bool, Value>;
typedef bool_constant<true> true_type;
typedef bool_constant<false> false_type;
template <class...> using void_t = void;
template <class T> __device__ T&& declval() noexcept;

template <bool, class T = void> struct enable_if {};
template <class T> struct enable_if<true, T> { typedef T type; };
template <bool B, class T = void> using enable_if_t = typename enable_if<B, T>::type;
template <bool, class T, class F> struct conditional { typedef T type; };
template <class T, class F> struct conditional<false, T, F> { typedef F type; };
template <bool B, class T, class F> using conditional_t = typename conditional<B, T, F>::type;
template <class, class> struct is_same : false_type {};
template <class T> struct is_same<T, T> : true_type {};
template <class Base, class T> struct is_base_of : bool_constant<__is_base_of(Base, T)> {};
template <class From, class To> struct is_convertible : bool_constant<__is_convertible_to(From, To)> {};

#define SDFG_CHANGE(name, ...) \
    template <class T> struct name { typedef __VA_ARGS__ type; }; \
    template <class T> using name##_t = typename name<T>::type;
SDFG_CHANGE(remove_const, T)
template <class T> struct remove_const<const T> { typedef T type; };
SDFG_CHANGE(remove_volatile, T)
template <class T> struct remove_volatile<volatile T> { typedef T type; };
SDFG_CHANGE(remove_cv, remove_const_t<remove_volatile_t<T>>)
SDFG_CHANGE(remove_reference, T)
template <class T> struct remove_reference<T&> { typedef T type; };
template <class T> struct remove_reference<T&&> { typedef T type; };
template <class T> __device__ T __passed_by_value(T);
SDFG_CHANGE(decay, decltype(std::__passed_by_value(std::declval<T>())))
template <> struct decay<void> { typedef void type; };
template <class T> struct __pointer : false_type {};
template <class T> struct __pointer<T*> : true_type { typedef T target; };
template <class T, class = void> struct __target { typedef T type; };
template <class T> struct __target<T, enable_if_t<__pointer<remove_cv_t<T>>::value>> {
    typedef typename __pointer<remove_cv_t<T>>::target type;
};
SDFG_CHANGE(remove_pointer, typename __target<T>::type)
SDFG_CHANGE(underlying_type, __underlying_type(T))
template <class... T> struct common_type {};
template <class... T> using common_type_t = typename common_type<T...>::type;
template <class T> struct common_type<T> : decay<T> {};
template <class A, class B, class = void> struct __common {};
template <class A, class B> struct __common<A, B, void_t<decltype(true ? std::declval<A>() : std::declval<B>())>>
    : decay<decltype(true ? std::declval<A>() : std::declval<B>())> {};
template <class A, class B> struct common_type<A, B> : __common<decay_t<A>, decay_t<B>> {};
template <class A, class B, class... T> struct common_type<A, B, T...> : common_type<common_type_t<A, B>, T...> {};

template <class T> struct __integer : false_type {};
template <> struct __integer<bool> : true_type {};
#define SDFG_INTEGER(type, base) \
    template <> struct __integer<type> : true_type { typedef signed base with_sign; typedef unsigned base without; };
#define SDFG_INTEGERS(base) SDFG_INTEGER(signed base, base) SDFG_INTEGER(unsigned base, base)
SDFG_INTEGER(char, char) SDFG_INTEGER(char16_t, short) SDFG_INTEGER(char32_t, int) SDFG_INTEGER(wchar_t, int)
SDFG_INTEGERS(char) SDFG_INTEGERS(short) SDFG_INTEGERS(int) SDFG_INTEGERS(long) SDFG_INTEGERS(long long)
#ifdef __CUDACC_RTC_INT128__
SDFG_INTEGERS(__int128)
#endif
template <class From, class To> using __as_const_as = conditional_t<is_same<From, const From>::value, const To, To>;
template <class T, bool = __is_enum(T)> struct __integer_of : __integer<T> {};
template <class T> struct __integer_of<T, true> : __integer<underlying_type_t<T>> {};
SDFG_CHANGE(make_signed, __as_const_as<T, typename __integer_of<remove_cv_t<T>>::with_sign>)
SDFG_CHANGE(make_unsigned, __as_const_as<T, typename __integer_of<remove_cv_t<T>>::without>)

#if __cplusplus >= 201402L
template <class A, class B> constexpr bool is_same_v = is_same<A, B>::value;
template <class A, class B> constexpr bool is_base_of_v = is_base_of<A, B>::value;
template <class A, class B> constexpr bool is_convertible_v = is_convertible<A, B>::value;
#define SDFG_VARIABLE(name) template <class T> constexpr bool name##_v = name<T>::value;
#else
#define SDFG_VARIABLE(name)
#endif
#define SDFG_TEST(name, ...) template <class T> struct name : bool_constant<(__VA_ARGS__)> {}; SDFG_VARIABLE(name)
SDFG_TEST(is_void, is_same<remove_cv_t<T>, void>::value)
SDFG_TEST(is_const, !is_same<T, remove_const_t<T>>::value)
SDFG_TEST(is_reference, !is_same<T, remove_reference_t<T>>::value)
SDFG_TEST(is_pointer, __pointer<remove_cv_t<T>>::value)
SDFG_TEST(is_integral, __integer<remove_cv_t<T>>::value)
SDFG_TEST(is_floating_point, is_same<remove_cv_t<T>, float>::value || is_same<remove_cv_t<T>, double>::value ||
                                 is_same<remove_cv_t<T>, long double>::value)
SDFG_TEST(is_arithmetic, is_integral<T>::value || is_floating_point<T>::value)
template <class T> using __number = conditional_t<is_arithmetic<T>::value, T, unsigned>;
SDFG_TEST(is_signed, __number<T>(-1) < __number<T>(1))
SDFG_TEST(is_unsigned, is_arithmetic<T>::value && !is_signed<T>::value)
SDFG_TEST(is_class, __is_class(T))
SDFG_TEST(is_enum, __is_enum(T))
SDFG_TEST(is_empty, __is_empty(T))
SDFG_TEST(is_trivially_copyable, __is_trivially_copyable(T))
}
#undef SDFG_CHANGE
#undef SDFG_INTEGER
#undef SDFG_INTEGERS
#undef SDFG_VARIABLE
#undef SDFG_TEST
#endif
