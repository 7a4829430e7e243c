// The numbers of fields are those of onnx.proto.
#include <algorithm>
#include <bit>
#include <cmath>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "fuzz/mutation.h"

namespace tenon::test {
namespace {

using Wire = protozero::pbf_wire_type;

enum class Message : uint8_t {
  none,
  model,
  graph,
  function,
  node,
  attribute,
  tensor,
  value,
  type,
  holder,
  shape,
  flat
};

/// The message that a field of another holds.
Message inside(Message outer, uint32_t tag) {
  using enum Message;
  switch (outer) {
    case model: return tag == 7 ? graph : tag == 8 ? flat : tag == 25 ? function : none;
    case graph: return tag == 1 ? node : tag == 5 ? tensor : tag == 11 || tag == 12 ? value : none;
    case function: return tag == 7 ? node : tag == 11 ? attribute : none;
    case node: return tag == 5 ? attribute : none;
    case attribute: return tag == 5 ? tensor : tag == 6 ? graph : none;
    case value: return tag == 2 ? type : none;
    case type: return tag == 1 ? holder : none;
    case holder: return tag == 2 ? shape : none;
    case shape: return flat;
    default: return none;
  }
}

struct Field {
  Message owner = Message::none;
  uint32_t tag = 0;
  Wire wire = Wire::varint;
  uint64_t number = 0;
  std::string bytes;
  std::vector<Field> fields;  ///< In place of the bytes, if they are a message.
};
using Fields = std::vector<Field>;

Fields parse(protozero::pbf_reader reader, Message owner, int depth = 0) {
  Fields fields;
  while (reader.next()) {
    Field& field = fields.emplace_back(Field{owner, reader.tag(), reader.wire_type()});
    if (field.wire == Wire::varint) {
      field.number = reader.get_uint64();
    } else if (field.wire != Wire::length_delimited) {
      field.number = field.wire == Wire::fixed32 ? reader.get_fixed32() : reader.get_fixed64();
    } else if (inside(owner, field.tag) != Message::none && depth < 32) {
      field.fields = parse(reader.get_message(), inside(owner, field.tag), depth + 1);
    } else {
      field.bytes = reader.get_string();
    }
  }
  return fields;
}

/// Gives a tensor's raw data the length that its type and sizes ask for, if that is small.
void refit(Fields& tensor) {
  constexpr double kWidths[] = {0, 4,  1, 1, 2, 2, 4, 8,  0,  1,  2, 8,   4,  8,
                                8, 16, 2, 1, 1, 1, 1, .5, .5, .5, 1, .25, .25};
  double length = 1;
  for (const Field& field : tensor) {
    if (field.tag == 1) length *= static_cast<double>(field.number);
    if (field.tag == 2) length *= kWidths[field.number % std::size(kWidths)];
  }
  for (Field& field : tensor) {
    if (field.tag == 9 && length <= 1024) field.bytes.resize(static_cast<size_t>(std::ceil(length)));
  }
}

std::string serialise(Fields& fields) {
  if (!fields.empty() && fields[0].owner == Message::tensor) refit(fields);
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  for (Field& field : fields) {
    switch (field.wire) {
      case Wire::varint: writer.add_uint64(field.tag, field.number); break;
      case Wire::fixed32: writer.add_fixed32(field.tag, field.number); break;
      case Wire::fixed64: writer.add_fixed64(field.tag, field.number); break;
      default: writer.add_string(field.tag, field.bytes + serialise(field.fields));
    }
  }
  return bytes;
}

struct Place {
  Fields* list;
  size_t position;

  Field& field() const { return (*list)[position]; }
};

/// Lists the fields, and more often those that steer an operator: numbers and the data of tensors.
void list_places(Fields& fields, std::vector<Place>& places) {
  for (size_t position = 0; position < fields.size(); ++position) {
    Field& field = fields[position];
    const bool steers = field.wire != Wire::length_delimited || (field.owner == Message::tensor && field.tag == 9);
    places.insert(places.end(), steers ? 3 : 1, {&fields, position});
    list_places(field.fields, places);
  }
}

void change_value(Field& field, Random& random) {
  const int64_t number = edge_number(random);
  const uint32_t real = std::bit_cast<uint32_t>(random.pick({0.0F, -1.0F, 0.5F, 1e30F, 1e-30F, INFINITY, NAN}));
  field.number = field.wire == Wire::fixed32 ? real : random.one_in(4) ? random.below(28) : number;
  if (field.bytes.size() < 4 || field.owner != Message::tensor) {
    if (field.fields.empty()) field.bytes = mutate_text(field.bytes, "...ij,jk->ik", random);
    return;
  }
  const size_t width = field.bytes.size() % 8 == 0 && !random.one_in(3) ? 8 : 4;
  const uint64_t bits = width == 4 && random.one_in(2) ? real : number;
  field.bytes.replace(random.below(field.bytes.size() / width) * width, width, reinterpret_cast<const char*>(&bits),
                      width);
}

void change(Fields& model, Fields& donor, Random& random) {
  std::vector<Place> places;
  list_places(model, places);
  if (places.empty()) return;
  const Place place = random.pick(places);
  const auto at = place.list->begin() + static_cast<int64_t>(place.position);
  const int64_t choice = random.below(10);
  if (choice == 0) {
    place.list->erase(at);
  } else if (choice == 1) {
    place.list->insert(at, random.pick({1, 1, 1, 2, at->fields.size() > 1 ? 1 : 40}), Field(*at));
  } else if (choice < 7 && at->fields.empty()) {
    change_value(*at, random);
  } else {
    // Another field of such a message takes this one's place, or joins it.
    const bool joins = random.one_in(4);
    std::vector<Place> others;
    list_places(random.one_in(3) ? model : donor, others);
    std::erase_if(others, [&](const Place& other) {
      return other.field().owner != at->owner || (!joins && other.field().tag != at->tag);
    });
    if (others.empty()) return;
    Field other = random.pick(others).field();
    *(joins ? place.list->emplace(at) : at) = std::move(other);
  }
}

}  // namespace

std::string mutate_onnx(std::string bytes, std::string_view donor, Random& random) {
  try {
    Fields model = parse(protozero::pbf_reader(bytes), Message::model);
    Fields other = parse({donor.data(), donor.size()}, Message::model);
    change(model, other, random);
    return serialise(model);
  } catch (const protozero::exception&) {
    return mutate_bytes(std::move(bytes), donor, random);
  }
}

}  // namespace tenon::test
