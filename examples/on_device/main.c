/* Trains in a program that has nothing of Tenon but a built step.

     tenon build line.tn --train -o libline.a
     cc main.c -I . libline.a -lm -pthread */
#include <stdio.h>

#include "line.h"

enum { kPoints = 4, kSteps = 200 };

static tenon_status fit(line_model* model, float* slope, float* offset, tenon_error* error) {
  static const float kX[kPoints] = {-1, 0, 1, 2};
  static const float kY[kPoints] = {-2, 1, 4, 7};
  const tenon_tensor batch[LINE_INPUTS] = {
      [LINE_INPUT_X] = {kX, TENON_F32, 1, {kPoints}},
      [LINE_INPUT_TARGET] = {kY, TENON_F32, 1, {kPoints}},
  };
  tenon_status status = line_write_state(model, "slope", slope, sizeof *slope, error);
  for (int step = 0; status == TENON_OK && step < kSteps; ++step) {
    tenon_tensor outputs[LINE_OUTPUTS];
    status = line_run(model, batch, outputs, error);
    line_release(outputs);
  }
  if (status == TENON_OK) status = line_read_state(model, "slope", slope, sizeof *slope, error);
  if (status == TENON_OK) status = line_read_state(model, "offset", offset, sizeof *offset, error);
  return status;
}

int main(void) {
  line_model* model = NULL;
  tenon_error error;
  float slope = 1; /* A first guess. */
  float offset = 0;
  tenon_status status = line_open(NULL, &model, &error);
  if (status == TENON_OK) status = fit(model, &slope, &offset, &error);
  line_close(model);
  if (status != TENON_OK) {
    fprintf(stderr, "%s\n", error.message);
    return 1;
  }
  printf("y = %.2f x + %.2f\n", slope, offset);
  return 0;
}
