// Files that NumPy and the safetensors package write are read in tests/python/test_cli_formats.py.
#include <random>

#include "formats/elements.h"
#include "formats/scratch.h"

namespace tenon {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;
using TensorFiles = ScratchTest;

constexpr TensorFormat kFormats[] = {TensorFormat::npy, TensorFormat::npz, TensorFormat::safetensors};

Tensor counting(DType dtype, const Extents& extents) {
  Tensor tensor = Tensor::allocate(dtype, extents);
  for (int64_t position = 0; position < tensor.count(); ++position) {
    tensor.set(position, Scalar::of_integer(dtype, position));
  }
  return tensor;
}

std::string show(const Tensor& tensor) {
  std::string text = describe(tensor.dtype(), tensor.extents());
  for (int64_t position = 0; position < tensor.count(); ++position) text += " " + to_string(tensor.at(position));
  return text;
}

std::string npy(const std::string& header, const std::string& data) {
  return "\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header + data;
}

std::string safetensors(const std::string& header, const std::string& data) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

std::string byte_entry(const std::string& name, int begin, int end) {
  return fmt::format(R"("{}":{{"dtype":"U8","shape":[{}],"data_offsets":[{},{}]}})", name, end - begin, begin, end);
}

TEST_F(TensorFiles, EveryTypeAndShapeSurvivesEveryFormat) {
  for (const TensorFormat format : kFormats) {
    for (int code = 0; code <= static_cast<int>(DType::f64); ++code) {
      for (const Extents& extents : {Extents{}, {5}, {2, 0}, {2, 3, 4}}) {
        const auto dtype = static_cast<DType>(code);
        const auto read = decode(encode(format, {{"a/b:0", counting(dtype, extents)}}));
        const bool widens = dtype == DType::bf16 && format != TensorFormat::safetensors;
        ASSERT_EQ(read.size(), 1);
        EXPECT_EQ(read[0].name, format == TensorFormat::npy ? "" : "a/b:0");
        EXPECT_EQ(show(read[0].tensor), show(counting(widens ? DType::f32 : dtype, extents)));
      }
    }
  }
}

TEST_F(TensorFiles, ABundleMayBeEmpty) {
  EXPECT_TRUE(decode(encode(TensorFormat::npz, {})).empty());
  EXPECT_TRUE(decode(encode(TensorFormat::safetensors, {})).empty());
}

TEST_F(TensorFiles, ABundleRefusesOneNameTwice) {
  const NamedTensor tensor{"x", counting(DType::f32, {2})};
  EXPECT_THROW(encode(TensorFormat::npz, {tensor, tensor}), Error);
  EXPECT_THROW(encode(TensorFormat::safetensors, {tensor, tensor}), Error);
  EXPECT_EQ(file_count(), 0);
}

TEST_F(TensorFiles, EveryTruncationIsRefusedByName) {
  for (const TensorFormat format : kFormats) {
    const std::string whole = encode(format, {{"x", counting(DType::f32, {2, 3})}});
    for (size_t length = 0; length < whole.size(); ++length) {
      const std::string message = refusal(whole.substr(0, length));
      EXPECT_THAT(message, HasSubstr(path("data")));
      if (length > 8) EXPECT_THAT(message, HasSubstr("truncated"));
    }
  }
}

TEST_F(TensorFiles, RandomDamageIsRefusedOrLeavesReadableTensors) {
  std::mt19937 random(1);
  for (const TensorFormat format : kFormats) {
    const Tensor original = counting(DType::i16, {3, 2});
    const std::string whole = encode(format, {{"x", original}});
    for (int trial = 0; trial < 500; ++trial) {
      std::string damaged = whole;
      for (int hit = 0; hit <= trial % 3; ++hit) damaged[random() % damaged.size()] = static_cast<char>(random());
      if (!refusal(damaged).empty()) continue;
      for (const auto& [name, tensor] : decode(damaged)) {
        EXPECT_EQ(tensor.bytes(), original.bytes());
        if (format == TensorFormat::npz) EXPECT_EQ(show(tensor), show(original));
      }
    }
  }
}

TEST_F(TensorFiles, ForeignFilesAreNamedForWhatTheyAre) {
  EXPECT_THAT(refusal(""), HasSubstr("it is empty"));
  EXPECT_THAT(refusal("version https://git-lfs.github.com/spec/v1\n"), HasSubstr("Git LFS"));
  EXPECT_THAT(refusal("\xef\xbb\xbf\r\n<!DOCTYPE HTML><html>"), HasSubstr("HTML page"));
  EXPECT_THAT(refusal("1.0,2.0,3.0\n"), HasSubstr("it is text"));
  EXPECT_THAT(refusal(R"({"model":{"layers":2}})"), HasSubstr("weight_map"));
  EXPECT_THAT(refusal("\1\2\3\4\5\6\7\10\11"), HasSubstr("01 02 03 04"));
}

TEST_F(TensorFiles, ExtensionsIgnoreCase) {
  EXPECT_EQ(format_of_extension("a.b/X.NPY"), TensorFormat::npy);
  EXPECT_EQ(format_of_extension("x.SafeTensors"), TensorFormat::safetensors);
  EXPECT_EQ(format_of_extension("x.npz/y"), std::nullopt);
}

TEST_F(TensorFiles, NpyHeadersOfOtherWritersAreRead) {
  const auto read = decode(npy(R"({"shape":(2L,3L),"fortran_order":True,"descr":">u1"})", "\1\4\2\5\3\6"));
  EXPECT_EQ(show(read[0].tensor), "u8[2, 3] 1 2 3 4 5 6");
}

TEST_F(TensorFiles, NpySizesAreChecked) {
  const auto with_shape = [&](const std::string& shape) {
    return refusal(npy("{'descr':'<f4','fortran_order':False,'shape':" + shape + "}", "abcd"));
  };
  EXPECT_EQ(with_shape("(1,)"), "");
  EXPECT_THAT(with_shape("(-1,)"), HasSubstr("negative"));
  EXPECT_THAT(with_shape("(4294967296,4294967296)"), HasSubstr("overflows"));
  EXPECT_THAT(with_shape("(99999999999999999999,)"), HasSubstr("expected a size"));
  EXPECT_THAT(with_shape("(0,)"), HasSubstr("takes 0 bytes, but 4 follow"));
}

TEST_F(TensorFiles, BoolsBecomeZeroOrOne) {
  const std::string data = "\0\1\2\xff"s;
  for (const std::string& file : {npy("{'descr':'|b1','fortran_order':False,'shape':(4,)}", data),
                                  safetensors(R"({"x":{"dtype":"BOOL","shape":[4],"data_offsets":[0,4]}})", data)}) {
    EXPECT_EQ(bytes_of(decode(file)[0].tensor), "\0\1\1\1"s);
  }
}

TEST_F(TensorFiles, SafetensorsAreWrittenAlignedAndReadInPlace) {
  const auto read =
      decode(encode(TensorFormat::safetensors, {{"a", counting(DType::u8, {3})}, {"b", counting(DType::f64, {2})}}));
  ASSERT_EQ(read[0].name, "b");
  EXPECT_EQ(reinterpret_cast<uintptr_t>(read[0].tensor.data()) % 8, 0);
  EXPECT_EQ(read[1].tensor.data(), read[0].tensor.data() + 16);
}

TEST_F(TensorFiles, SafetensorsMayBeUnaligned) {
  const std::string header = "{" + byte_entry("a", 0, 1) + R"(,"b":{"dtype":"I32","shape":[],"data_offsets":[1,5]}})";
  EXPECT_EQ(show(decode(safetensors(header, "\7\1\1\0\0"s))[1].tensor), "i32[] 257");
}

TEST_F(TensorFiles, SafetensorsCoverTheirDataExactly) {
  const auto with_second = [&](int begin, int end) {
    return refusal(safetensors("{" + byte_entry("a", 0, 2) + "," + byte_entry("b", begin, end) + "}", "abcd"));
  };
  EXPECT_EQ(with_second(2, 4), "");
  EXPECT_THAT(with_second(3, 4), HasSubstr("a hole"));
  EXPECT_THAT(with_second(1, 4), HasSubstr("an overlap"));
  EXPECT_THAT(with_second(2, 3), HasSubstr("take 3 bytes, but 4 follow"));
  EXPECT_THAT(with_second(2, 5), HasSubstr("truncated"));
}

TEST_F(TensorFiles, SafetensorsHeadersAreChecked) {
  EXPECT_THAT(refusal("\x01\xe1\xf5\x05\0\0\0\0{}"s), HasSubstr("it ends inside the safetensors header"));
  EXPECT_THAT(refusal(safetensors(R"({"x":3})", "")), HasSubstr("tensor 'x': expected 'dtype'"));
  EXPECT_THAT(refusal(safetensors(R"({"x":{"dtype":"F32","shape":[1.5]}})", "")), HasSubstr("whole numbers"));
  EXPECT_THAT(refusal(safetensors(R"({"x":{"dtype":"F32","shape":[2],"data_offsets":[0,4]}})", "abcd")),
              HasSubstr("f32[2] takes 8 bytes, but its offsets span 4"));
  const std::string deep = std::string(100'000, '[') + std::string(100'000, ']');
  EXPECT_THAT(refusal(safetensors(R"({"x":{"dtype":"F32","shape":)" + deep + "}}", "")),
              HasSubstr("nested more than 64 deep"));
}

TEST_F(TensorFiles, AnIndexGathersItsShards) {
  write_file(path("one"), safetensors("{" + byte_entry("a", 0, 1) + "}", "\1"));
  write_file(path("two"), safetensors("{" + byte_entry("b", 0, 2) + "}", "\2\3"));
  const auto index = [](const std::string& shard) {
    return "\xef\xbb\xbf{\r\n\"weight_map\": {\"a\": \"one\", \"b\": \"" + shard + "\"}}";
  };
  const auto read = decode(index("two"));
  ASSERT_EQ(read.size(), 2);
  EXPECT_EQ(show(read[1].tensor), "u8[2] 2 3");
  EXPECT_THAT(refusal(index("one")), HasSubstr("'b' is listed in shard one, but is not there"));
  EXPECT_THAT(refusal(index("three")), HasSubstr("cannot open " + path("three")));
  EXPECT_THAT(refusal(index("data")), HasSubstr("shard data: expected a safetensors file"));
  EXPECT_THAT(refusal(index("sub/../two")), HasSubstr("outside"));
  EXPECT_THAT(refusal(index(path("two"))), HasSubstr("outside"));
}

}  // namespace
}  // namespace tenon
