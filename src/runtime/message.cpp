#include "runtime/message.h"

#include <cinttypes>
#include <cstdio>

namespace tenon::runtime {
namespace {

class Writer {
 public:
  explicit Writer(Message& message) : next_(message.text), last_(message.text + sizeof message.text - 1) {
    *next_ = '\0';
  }

  void character(char value) {
    if (next_ == last_) return;
    *next_++ = value;
    *next_ = '\0';
  }
  void text(const char* value) {
    while (*value != '\0') character(*value++);
  }
  void number(int64_t value) {
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, value);
    text(digits);
  }
  void shape(const Argument& argument) {
    character('[');
    for (int32_t axis = 0; axis < argument.rank; ++axis) {
      if (axis > 0) text(", ");
      number(argument.shape[axis]);
    }
    character(']');
  }

 private:
  char* next_;
  char* last_;
};

}  // namespace

bool report(Message& message, const char* text) {
  Writer(message).text(text);
  return false;
}

bool report(Message& message, Records<char> text, int64_t first, int64_t second, const Argument* given) {
  Writer writer(message);
  for (const char character : text) {
    if (character == kFirstValue || character == kSecondValue) {
      writer.number(character == kFirstValue ? first : second);
    } else if (character == kGivenShape && given != nullptr) {
      writer.shape(*given);
    } else {
      writer.character(character);
    }
  }
  return false;
}

}  // namespace tenon::runtime
