// What every kernel may use.

#define INFINITE __longlong_as_double(0x7ff0000000000000LL)

// Stops the compiler from working out a loop's addresses beforehand, for which registers are too few.
__device__ __forceinline__ long long opaque(long long value) {
    asm volatile("" : "+l"(value));
    return value;
}
