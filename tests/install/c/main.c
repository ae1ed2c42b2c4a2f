/* Casts four numbers to FP8 on the device that it is given, and prints their codes. */

#include <stdio.h>

#include <octile/c_api.h>

int main(int argc, char** argv) {
  const float values[4] = {1, -2, 0, 500};
  const int64_t shape[2] = {1, 4};
  const octile_option to = {"to", "e4m3fn"};
  unsigned char codes[4];
  octile_device* device = NULL;
  octile_buffer* x = NULL;
  octile_buffer* y = NULL;
  octile_tensor tensors[2];

  const int failed =
      argc != 2 || octile_device_open(argv[1], &device) || octile_buffer_create(device, sizeof values, &x) ||
      octile_buffer_create(device, sizeof codes, &y) || octile_buffer_write(x, values, sizeof values) ||
      octile_tensor_dense(&tensors[0], "x", octile_buffer_data(x), OCTILE_F32, 2, shape) ||
      octile_tensor_dense(&tensors[1], "y", octile_buffer_data(y), OCTILE_E4M3FN, 2, shape) ||
      octile_run(device, "cast", tensors, 2, &to, 1, NULL, 0) || octile_buffer_read(y, codes, sizeof codes);
  if (failed)
    fprintf(stderr, "%s\n", octile_last_error());
  else
    printf("%02X %02X %02X %02X\n", codes[0], codes[1], codes[2], codes[3]);
  octile_buffer_destroy(x);
  octile_buffer_destroy(y);
  return failed;
}
