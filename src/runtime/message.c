#include "runtime/message.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static void append_number(Message* message, const char* before, int64_t value) {
  const size_t length = strlen(message->text);
  snprintf(message->text + length, sizeof message->text - length, "%s%" PRId64, before, value);
}

static void append_character(Message* message, char character) {
  const size_t length = strlen(message->text);
  snprintf(message->text + length, sizeof message->text - length, "%c", character);
}

bool tenon_report(Message* message, Failure failure, const char* text) {
  message->failure = failure;
  snprintf(message->text, sizeof message->text, "%s", text);
  return false;
}

bool tenon_report_marked(Message* message, const PlanHeader* plan, Table text, int64_t first, int64_t second,
                         const Argument* given) {
  tenon_report(message, kBadInput, "");
  for (uint32_t position = 0; position < text.count && position < sizeof message->text; ++position) {
    const char character = TENON_RECORDS(char, plan, text)[position];
    if (character == kFirstValue || character == kSecondValue) {
      append_number(message, "", character == kFirstValue ? first : second);
    } else if (character == kGivenShape && given != NULL) {
      append_character(message, '[');
      for (int32_t axis = 0; axis < given->rank; ++axis)
        append_number(message, axis > 0 ? ", " : "", given->shape[axis]);
      append_character(message, ']');
    } else {
      append_character(message, character);
    }
  }
  return false;
}

bool tenon_report_memory(Message* message, int64_t bytes) {
  message->failure = kNoMemory;
  snprintf(message->text, sizeof message->text, "out of memory: the run needs %" PRId64 " bytes in one piece", bytes);
  return false;
}

bool tenon_report_device_memory(Message* message, int64_t bytes) {
  message->failure = kNoMemory;
  snprintf(message->text, sizeof message->text, "the GPU is out of memory: it has no room for %" PRId64 " more bytes",
           bytes);
  return false;
}
