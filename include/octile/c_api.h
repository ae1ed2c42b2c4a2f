/* Octile's C interface: the library's ops by name, on raw pointers and the caller's own stream.
 *
 * Later versions only add to it: functions, enumerators, flags, and fields at the end of the three *_info structs,
 * which the library owns. Any thread may call any function. Strings from the library stay valid until the process
 * ends, except that of octile_last_error. */

#ifndef OCTILE_C_API_H
#define OCTILE_C_API_H

/* NOLINTBEGIN(modernize-*, performance-enum-size, readability-identifier-naming): this header is C. */

#include <stddef.h>
#include <stdint.h>

#include "octile/export.h"

#ifdef __cplusplus
extern "C" {
#endif

#define OCTILE_C_API_VERSION 3
#define OCTILE_MAX_RANK 8

/* The library's OCTILE_C_API_VERSION. It serves programs that were built against this version or an earlier one. */
OCTILE_API int32_t octile_api_version(void);

/* ---- Errors ---- */

typedef int32_t octile_status;
enum {
  OCTILE_OK = 0,
  OCTILE_USAGE_ERROR = 1,   /* A wrong argument. Nothing was launched or written. */
  OCTILE_DEVICE_ERROR = 2,  /* No driver or device, a failed driver call, or a fault that the simulator found. */
  OCTILE_INTERNAL_ERROR = 3 /* A bug in Octile, or the host ran out of memory. */
};

/* The cause and remedy of this thread's latest failure, or "". Valid until this thread's next failure. */
OCTILE_API const char* octile_last_error(void);

/* ---- Devices ---- */

typedef struct octile_device octile_device;

/* `name` is "cuda[:N]", "hip[:N]", "sim:TARGET", or null for the first GPU (with none, "sim:sm_90a" if the library has
 * the simulator). A CUDA device uses the calling thread's context if that is on the same GPU, and the primary context
 * otherwise. The handle is valid until the process ends, and needs no closing. */
OCTILE_API octile_status octile_device_open(const char* name, octile_device** device);

/* "sm_90a", "gfx942"; null for a null device. */
OCTILE_API const char* octile_device_target(octile_device* device);

/* Waits for the work in `stream`: a CUstream or hipStream_t, or null for the default stream. */
OCTILE_API octile_status octile_synchronize(octile_device* device, void* stream);

/* ---- Device memory, for programs that have no allocator ---- */

typedef struct octile_buffer octile_buffer;

OCTILE_API octile_status octile_buffer_create(octile_device* device, size_t bytes, octile_buffer** buffer);
OCTILE_API void octile_buffer_destroy(octile_buffer* buffer); /* Null is ignored. */
OCTILE_API void* octile_buffer_data(const octile_buffer* buffer);

/* Copy the whole buffer, whose size `bytes` must be. Both wait for the device, before and after. */
OCTILE_API octile_status octile_buffer_write(octile_buffer* buffer, const void* source, size_t bytes);
OCTILE_API octile_status octile_buffer_read(const octile_buffer* buffer, void* destination, size_t bytes);

/* ---- Running an op ---- */

enum {
  OCTILE_F32 = 0,
  OCTILE_F16 = 1,
  OCTILE_BF16 = 2,
  OCTILE_E4M3FN = 3,
  OCTILE_E5M2 = 4,
  OCTILE_E4M3FNUZ = 5,
  OCTILE_E5M2FNUZ = 6,
  OCTILE_I32 = 7,
  OCTILE_I64 = 8,
  OCTILE_I16 = 9,
  OCTILE_I8 = 10,
  OCTILE_BOOL = 11
};

/* One argument of an op. Leave an optional tensor out of the list. */
typedef struct octile_tensor {
  const char* name;
  void* data;    /* A device address. */
  int32_t dtype; /* OCTILE_F32 and so on. */
  int32_t rank;
  int64_t shape[OCTILE_MAX_RANK];
  int64_t strides[OCTILE_MAX_RANK]; /* In elements; they may be zero or negative. */
} octile_tensor;

/* Values are text, as on the command line: {"eps", "1e-5"}, {"format", "e5m2"}, {"keep_unquantized", "true"}. */
typedef struct octile_option {
  const char* name;
  const char* value;
} octile_option;

/* Fills in a dense, row-major tensor. `name` is not copied. */
OCTILE_API octile_status octile_tensor_dense(octile_tensor* tensor, const char* name, void* data, int32_t dtype,
                                             int32_t rank, const int64_t* shape);

/* The outputs that these inputs and options give: names, types, shapes and strides, with null data. The last is the
 * workspace, if the call needs one. `*output_count` is set to their number. It is a usage error if that exceeds
 * `capacity`, unless `outputs` is null. */
OCTILE_API octile_status octile_outputs(octile_device* device, const char* op, const octile_tensor* inputs,
                                        size_t input_count, const octile_option* options, size_t option_count,
                                        octile_tensor* outputs, size_t capacity, size_t* output_count);

/* How much to allocate for a tensor from octile_outputs. It includes the padding of a scale layout, which is written
 * too. Zero the memory of an output that is_accumulated. */
OCTILE_API octile_status octile_output_size(const octile_tensor* output, size_t* bytes);

/* The size of the tensor "workspace", a vector of OCTILE_I8, for these inputs and options. If it is 0, none is needed.
 * A workspace needs no initial value, is aligned to 4 bytes, may be larger, and serves one stream at a time. */
OCTILE_API octile_status octile_workspace_size(octile_device* device, const char* op, const octile_tensor* inputs,
                                               size_t input_count, const octile_option* options, size_t option_count,
                                               size_t* bytes);

/* Compiles and loads what octile_run needs for such arguments. The tensors' memory is not touched. */
OCTILE_API octile_status octile_prepare(octile_device* device, const char* op, const octile_tensor* tensors,
                                        size_t tensor_count, const octile_option* options, size_t option_count);

enum {
  OCTILE_NO_DEPENDENT_LAUNCH = 1 /* The kernel does not start until the one ahead of it has ended. */
};

/* Launches `op` on `stream`; `tensors` holds its inputs and outputs in any order. Once a call like this one was
 * prepared or run, it never allocates, compiles or synchronises. */
OCTILE_API octile_status octile_run(octile_device* device, const char* op, const octile_tensor* tensors,
                                    size_t tensor_count, const octile_option* options, size_t option_count,
                                    void* stream, uint32_t flags);

/* ---- Bundles ---- */

/* From now on, a call that has no code yet looks in this bundle, which `octile compile` wrote. The file stays open. */
OCTILE_API octile_status octile_add_bundle(const char* path);

/* The same for a bundle in memory, which is not copied and must stay until the process ends. `name` is for messages. */
OCTILE_API octile_status octile_add_bundle_memory(const void* data, size_t bytes, const char* name);

/* A user's own kernel, which only bundles supply. */
typedef struct octile_kernel octile_kernel;

/* The bundle need not have been added yet. The handle is valid until the process ends, and needs no closing. */
OCTILE_API octile_status octile_kernel_open(const char* name, octile_kernel** kernel);

typedef struct octile_scalar {
  int32_t is_integer; /* Which of the two holds the value. */
  int64_t integer;
  double real;
} octile_scalar;

/* Each list is in the order in which the kernel declares its members. The tensors' names are not used. */
typedef struct octile_arguments {
  const octile_tensor* tensors;
  size_t tensor_count;
  const octile_scalar* scalars;
  size_t scalar_count;
  const int64_t* constants;
  size_t constant_count;
} octile_arguments;

/* As octile_prepare and octile_run. */
OCTILE_API octile_status octile_kernel_prepare(octile_device* device, octile_kernel* kernel,
                                               const octile_arguments* arguments);
OCTILE_API octile_status octile_kernel_run(octile_device* device, octile_kernel* kernel,
                                           const octile_arguments* arguments, void* stream, uint32_t flags);

/* ---- The op table ---- */

typedef struct octile_op_info {
  const char* name;
  const char* help;
} octile_op_info;

typedef struct octile_tensor_info {
  const char* name;
  const char* help;
  const char* shape; /* For people: "[..., N]". */
  int32_t is_output;
  int32_t is_optional;
  int32_t is_accumulated; /* An output that the op also reads, so whoever allocates it zeroes it. */
  int32_t is_workspace;   /* An output that holds no result. */
} octile_tensor_info;

enum { OCTILE_OPTION_BOOLEAN = 0, OCTILE_OPTION_INTEGER = 1, OCTILE_OPTION_REAL = 2, OCTILE_OPTION_CHOICE = 3 };

typedef struct octile_option_info {
  const char* name;
  const char* help;
  const char* default_value;
  const char* choices;        /* All that it may be, between commas; "" if any value of its type will do. */
  int32_t type;               /* OCTILE_OPTION_BOOLEAN and so on. */
  int32_t is_launch_argument; /* Changing it compiles nothing. */
} octile_option_info;

/* Each counts from 0, and gives null past the end or for an op that does not exist. */
OCTILE_API const octile_op_info* octile_op_at(size_t index);
OCTILE_API const octile_tensor_info* octile_op_tensor_at(const char* op, size_t index);
OCTILE_API const octile_option_info* octile_op_option_at(const char* op, size_t index);

/* ---- The cache ---- */

enum { OCTILE_COUNTER_COMPILES = 0, OCTILE_COUNTER_DISK_HITS = 1, OCTILE_COUNTER_BUNDLE_HITS = 2 };

/* A count since the process began; 0 for a counter that this version lacks. A warm launch adds to none. */
OCTILE_API uint64_t octile_counter(int32_t counter);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming) */

#endif
