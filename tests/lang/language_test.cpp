#include "lang/language.h"

#include <gmock/gmock.h>

#include <cmath>

#include "common/random.h"
#include "formats/scratch.h"
#include "ir/print.h"
#include "ir/verify.h"
#include "lang/builtin.h"
#include "lang/format.h"
#include "reference/interpreter.h"
#include "support/text.h"

namespace tenon::lang {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string read(const std::string& path) { return std::string(MappedFile::open(path)->bytes()); }

std::vector<double> numbers(const Tensor& tensor) {
  std::vector<double> values;
  for (int64_t position = 0; position < tensor.count(); ++position) values.push_back(tensor.at(position).to_double());
  return values;
}

std::vector<double> run(std::string_view text, const Options& options = {}, const std::vector<Tensor>& inputs = {}) {
  const Graph graph = load_source("main.tn", text, options);
  verify(graph);
  return numbers(interpret(graph, inputs).at(0));
}

std::string refusal(std::string_view text, const Options& options = {}, const std::vector<Tensor>& inputs = {}) {
  try {
    run(text, options, inputs);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

std::string repeated(int count, std::string_view pattern) {
  std::string text;
  for (int index = 0; index < count; ++index) text += fmt::format(fmt::runtime(pattern), index, index + 1);
  return text;
}

std::string replaced(std::string text, std::string_view old, std::string_view replacement) {
  for (size_t at = 0; (at = text.find(old, at)) != text.npos; at += replacement.size())
    text.replace(at, old.size(), replacement);
  return text;
}

TEST(Language, ComputesAtCompileTime) {
  constexpr std::pair<const char*, const char*> kCases[] = {
      {"1 + 2 * 3 - 4", "3"},
      {"-2 ^ 2", "-4"},
      {"2 ^ 3 ^ 2", "512"},
      {"2 ^ -1", "0.5"},
      {"7 / 2", "3.5"},
      {"(-7 // 2, -7 % 2, 7 % -2, 7.5 // 2, 1 // 0.1)", "[-4, 1, -1, 3.0, 9.0]"},
      {"1_000 + .5e1", "1005.0"},
      {"not 1 > 2 and 2 >= 2", "true"},
      {"true or 1 / 0 > 1", "true"},
      {"([1, 2] + [3])[::-1]", "[3, 2, 1]"},
      {"[1, 2, 3][-5::-1]", "[]"},
      {"[1, [2]] == [1.0, [2]] and \"a\" != \"b\" and none == none and f32 != f16", "true"},
      {"if 1 == 2 { 1 } else if 2 == 2 { 2 } else { 3 }", "2"},
      {"(sqrt(16), int(-2.7), float(2), max(1, 2), min(1, 0.5), abs(-3), floor(2.5))",
       "[4.0, -2, 2.0, 2, 0.5, 3, 2.0]"},
      {"repeat(10, multiply, 1, 2)", "1024"},
      {"(shape(zeros(2, 3)), len(zeros(2, 3)), dtype(range(2)))", "[[2, 3], 2, i64]"},
      {"Leaky_ReLU(-100)", "-1.0"},
  };
  for (const auto& [expression, value] : kCases) {
    EXPECT_EQ(Session({}).enter(expression, Session::Want::value).value, value) << expression;
  }
}

TEST(Language, CallsFunctionsThatAreValues) {
  EXPECT_THAT(run("const activation = relu\n"
                  "fn twice(f, x) { return f(f(x)) }\n"
                  "fn step(index, x, by = 1) { return x * 10 + index + by }\n"
                  "fn swap(pair) { a, b = pair\n return b, a }\n"
                  "a, b = repeat(3, swap, (1, 2))\n"
                  "Y = Output([twice(activation, -1), repeat(3, step, 0), repeat(2, step, 0, by = 2), a, b])"),
              ElementsAre(0, 123, 23, 2, 1));
}

TEST(Language, PointsAtTheLineOfACheckThatFailsAtRunTime) {
  const std::string program =
      "fn pick(x, at) {\n    return x[at]\n}\n"
      "graph g(x: f32[N], at: i64[]) -> (y) {\n"
      "    assert N <= 2, \"too long\"\n    assert at != 1, \"not that one\"\n    y = pick(x, at)\n}";
  const auto inputs = [](int64_t size, int64_t at) {
    return std::vector{Tensor::filled(Scalar::of(DType::f32, 7), {size}),
                       Tensor::filled(Scalar::of_integer(DType::i64, at))};
  };
  EXPECT_THAT(run(program, {}, inputs(2, 0)), ElementsAre(7));
  EXPECT_EQ(refusal(program, {}, inputs(3, 0)),
            "main.tn:5:12: assertion failed (3 is more than 2): too long\n"
            "    assert N <= 2, \"too long\"\n           ^~~~~~");
  EXPECT_THAT(refusal(program, {}, inputs(2, 1)), HasSubstr("main.tn:6:12: assertion failed: not that one\n"));
  EXPECT_THAT(refusal(program, {}, inputs(2, 5)), testing::AllOf(testing::StartsWith("main.tn:2:13: "),
                                                                 HasSubstr("main.tn:7:9: note: in the call to pick")));
}

TEST(Language, SetsConstantsByTheirType) {
  const std::string program =
      "const n = 1\nconst rate = 0.5\nconst on = true\nconst mode = \"a\"\nconst sizes = [1]\nconst twice = 2 * n\n"
      "Y = Output([twice, rate, on, mode == \"b c\", sizes[-1]])";
  EXPECT_THAT(run(program), ElementsAre(2, 0.5, 1, 0, 1));
  const Options options{
      .constants = {{"n", "-4"}, {"rate", "2"}, {"on", "False"}, {"mode", "b c"}, {"sizes", "[3, 9]"}}};
  EXPECT_THAT(run(program, options), ElementsAre(-8, 2, 0, 1, 9));
  EXPECT_THAT(refusal(program, {.constants = {{"n", "1.5"}}}),
              HasSubstr("n is the int 1, so it cannot be set to '1.5'"));
  EXPECT_THAT(refusal(program, {.constants = {{"m", "1"}}}), HasSubstr("no constant 'm' to set; it has n, rate"));
  EXPECT_THAT(refusal(program, {.graph = "g"}), HasSubstr("has no graph 'g'"));
}

TEST(Initialisers, HaveTheMomentsOfPyTorchs) {
  struct Case {
    const char* initialiser;
    double mean;
    double deviation;
  };
  const Case cases[] = {{"normal(2, 3)", 2, 3},
                        {"uniform(-1, 3)", 1, 4 / std::sqrt(12)},
                        {"xavier_uniform(gain = 2)", 0, 2 * std::sqrt(2.0 / 600)},
                        {"xavier_normal", 0, std::sqrt(2.0 / 600)},
                        {"kaiming_uniform()", 0, std::sqrt(2.0 / 200)},
                        {"kaiming_normal(a = 1, mode = \"fan_out\")", 0, std::sqrt(1.0 / 400)},
                        {"normal() - normal()", 0, std::sqrt(2)}};
  for (const auto& [initialiser, mean, deviation] : cases) {
    const auto found =
        run(fmt::format("param w: f32[100, 50, 4] = {}\nY = Output([mean(w), sqrt(variance(w))])", initialiser));
    EXPECT_NEAR(found[0], mean, 0.03 * deviation) << initialiser;
    EXPECT_NEAR(found[1], deviation, 0.02 * deviation) << initialiser;
  }
  EXPECT_NEAR(run("param w: f32[20000] = normal()\nY = Output(mean(w ^ 4))")[0], 3, 0.2);
}

TEST(Initialisers, DependOnTheSeedAndTheNameAlone) {
  const std::string program = "param w: f32[3] = normal()\nY = Output(w)";
  EXPECT_THAT(run(program), testing::Pointwise(testing::DoubleNear(1e-6), {0.408182, -0.726914, 0.263387}));
  EXPECT_EQ(run("param v: f32[3] = normal()\n" + program), run(program));
  EXPECT_NE(run(replaced(program, "w", "v")), run(program));
  EXPECT_NE(run(program, {.seed = 1}), run(program));
}

using Files = ScratchTest;

TEST_F(Files, WeightsLoadByRenamedOrOwnNames) {
  const std::string program =
      "fn add_own(x) uses param { param b: f32[1] = zeros()\n return x + b }\n"
      "layers = repeat(2, add_own, 0)\nY = Output(layers)\nrename { \"layers.{i}.{p}\" = \"net.{p}_{i}\" }";
  const auto with = [&](const std::vector<NamedTensor>& tensors) {
    write_file(path("weights"), encode(TensorFormat::safetensors, tensors));
    return Options{.weights = path("weights")};
  };
  const auto one = [](DType dtype, double value) { return Tensor::filled(Scalar::of(dtype, value), {1}); };
  EXPECT_THAT(run(program, with({{"net.b_0", one(DType::f16, 1)}, {"net.b_1", one(DType::bf16, 2)}})), ElementsAre(3));
  EXPECT_THAT(run(program, with({{"layers.0.b", one(DType::f32, 4)}, {"layers.1.b", one(DType::f64, 5)}})),
              ElementsAre(9));
  EXPECT_THAT(
      lang::refusal(program, with({{"net.b_1", one(DType::f32, 1).reshaped({1, 1})}, {"other", one(DType::f32, 1)}})),
      HasSubstr("does not fit 2 of the 2 parameters:\n  layers.0.b, as 'net.b_0', is missing\n"
                "  layers.1.b, as 'net.b_1', must be f32[1], but is f32[1, 1]\n"
                "it has 1 tensor that no parameter takes, such as 'other'"));
}

TEST_F(Files, TheGraphIsTheSameWhateverTheFolderAndTheOrderOfImports) {
  std::vector<std::string> graphs;
  for (const auto& [folder, imports] : {std::pair("one/", "import \"a.tn\" as a\nimport \"b.tn\" as b\n"),
                                        std::pair("two/deeper/", "import \"b.tn\" as b\nimport \"./a.tn\" as a\n")}) {
    std::filesystem::create_directories(path(folder));
    write_file(path(folder) + "a.tn", "export const table = range(3.0)\nexport fn f(x) { return exp(x) }");
    write_file(path(folder) + "b.tn", "import \"a.tn\" as a\nexport const table = a.f(ones(3))");
    graphs.push_back(
        print(load_source(path(folder) + "main.tn", imports + std::string("Y = Output(a.table + b.table)"))));
  }
  EXPECT_EQ(graphs[0], graphs[1]);
  EXPECT_THAT(graphs[0], HasSubstr("# a.tn:2:25"));
}

TEST_F(Files, ALinkCannotLeadAnImportOutOfTheFolder) {
  std::filesystem::create_directories(path("program"));
  write_file(path("outside.tn"), "export const n = 1");
  std::filesystem::create_symlink("../outside.tn", path("program/link.tn"));
  EXPECT_THAT([&] { check_source(path("program/main.tn"), "import \"link.tn\" as link"); },
              testing::ThrowsMessage<Error>(HasSubstr("a link leads this one out of it")));
}

TEST_F(Files, ImportsNestToALimit) {
  for (int index = 0; index < 300; ++index)
    write_file(path(fmt::format("{}.tn", index)), fmt::format("import \"{}.tn\" as next", index + 1));
  EXPECT_THAT([&] { check_file(path("0.tn")); }, testing::ThrowsMessage<Error>(HasSubstr("nested more than 256 deep")));
}

TEST(Text, GivesTheSameGraphHoweverItIsSaved) {
  const std::string clean = read(TENON_TEST_DIR "/../examples/mlp.tn");
  const auto graph_of = [](const std::string& text) {
    return print(load_source("main.tn", text, {.constants = {{"hidden", "2"}}}), {.origins = false});
  };
  for (const std::string& text :
       {replaced(clean, "\n", "\r\n"), replaced(clean, "\n", "\r"), "\xef\xbb\xbf" + clean,
        replaced(clean, "    ", "\t"), replaced(clean, "\n", " \t\n"), clean.substr(0, clean.size() - 1)}) {
    EXPECT_EQ(graph_of(text), graph_of(clean));
    EXPECT_EQ(format_source("main.tn", text), clean);
  }
  EXPECT_THAT(refusal(std::string("\xff\xfeY\0", 4)), HasSubstr("is not UTF-8 text"));
  EXPECT_THAT(refusal("a = \"caf\xe9\""), HasSubstr("main.tn:1:9: error: this byte is not UTF-8 text\na = \"caf?\""));
  EXPECT_THAT(refusal("a = [\"é\", b]"),
              HasSubstr("main.tn:1:11: error: unknown name 'b'\na = [\"é\", b]\n          ^"));
}

TEST(Limits, AreErrorsWithAPlace) {
  const auto chain = [](int depth) {
    return repeated(depth - 1, "fn f{0}(x) {{ return f{1}(x) }}\n") +
           fmt::format("fn f{}(x) {{ return x }}\nY = Output(f0(1))", depth - 1);
  };
  const auto nested = [](int depth) { return "Y = " + repeated(depth, "(") + "Output(1" + repeated(depth + 1, ")"); };
  const auto functions = [](int count) { return repeated(count, "fn f{0}() {{ return 1 }}\n") + "Y = Output(1)"; };
  const auto parameters = [](int count) {
    return "fn f(" + repeated(count, "p{0}, ") + ") { return 1 }\nY = Output(1)";
  };
  for (const std::string& text : {chain(256), nested(255), functions(4096), parameters(256)})
    EXPECT_EQ(refusal(text), "");
  EXPECT_THAT(run("Y = Output(" + repeated(255, "1 + 1 * (") + "0" + repeated(256, ")")), ElementsAre(255));
  EXPECT_THAT(run("Y = Output(0" + repeated(50000, " + 1") + ")"), ElementsAre(50000));

  const std::pair<std::string, const char*> cases[] = {
      {chain(257), "expansion is nested more than 256 deep"},
      {nested(256), "this is nested more than 256 deep"},
      {"Y = " + repeated(100000, "-") + "1", "this is nested more than 256 deep"},
      {"Y = " + repeated(100000, "if true {{"), "this is nested more than 256 deep"},
      {functions(4097), "at most 4096 functions"},
      {parameters(257), "at most 256 parameters"},
      {"fn f(g) { return g(g) }\nY = f(f)", "expansion is nested more than 256 deep"},
      {repeated(60, "fn f{0}(x) {{ return f{1}(f{1}(x)) }}\n") + "fn f60(x) { return gelu(x) }\nY = f0(zeros(2))",
       "more than 1000000 nodes"},
      {"Y = repeat(2 ^ 62, abs, 1)", "more than 10000000 steps"},
      {"fn f(x) { return [x, x] }\nY = repeat(99, f, 1)", "at most 1000000 items"},
      {"fn f(x) { return [x] }\nY = repeat(999, f, 1)", "this list is nested more than 256 deep"},
      {"fn f(x) { return x * x }\nX = Input(-1)\nY = repeat(99, f, len(X))", "a product of at most 64 sizes"},
      {repeated(101, "a{0} = b\n"), "\nstopped after 100 errors"},
  };
  for (const auto& [text, message] : cases) {
    EXPECT_THAT(refusal(text), testing::AllOf(testing::StartsWith("main.tn:"), HasSubstr(message)));
  }
}

TEST(Format, SetsTheLayoutAndKeepsComments) {
  EXPECT_EQ(format_source("main.tn",
                          "\n\n# top\n\n\nfn  f( x:f32[ .. ,N ],k=-1 )->( f32[N],int )uses param,random{ # why\n\n"
                          "@hint( \"a  b\" )\ny=x [ 1 : -1,:: 2 ]@- nn . g (x,\naxis=0 # inner\n)\n  # last\n"
                          "return if not(k<0){y}else{(y)},k\n\n}\nmeta{ }\n# end"),
            "# top\n\nfn f(x: f32[.., N], k = -1) -> (f32[N], int) uses param, random {  # why\n"
            "    @hint(\"a  b\")\n    y = x[1:-1, ::2] @ -nn.g(x,\n        axis = 0  # inner\n    )\n    # last\n"
            "    return if not (k < 0) { y } else { (y) }, k\n}\nmeta {}\n# end\n");
  EXPECT_EQ(format_source("main.th", "Y=Input(2)// a  comment"), "Y = Input(2)  // a  comment\n");
  EXPECT_EQ(format_source("main.tn", " \n"), "");
  EXPECT_THROW(format_source("main.tn", "y = (1"), SourceError);
}

/// Whatever is done to a program's tokens, it is checked or refused, and formatting changes only its layout.
TEST(Language, SurvivesMutations) {
  const std::string source = read(TENON_TEST_DIR "/../std/nn.tn") + read(TENON_TEST_DIR "/lang/every_construct.tn");
  const auto words_of = [](const std::string& text) {
    const SourceFile file("", "main.tn", text);
    std::vector<std::string> words;
    for (const Token& token : tokenize(file).list)
      words.push_back((token.starts_line ? "\n" : " ") + std::string(token.text()));
    return words;
  };
  ASSERT_NO_THROW(check_source("main.tn", source));
  const std::vector<std::string> original = words_of(source);
  for (const uint64_t seed : test::seeds(100)) {
    test::Random random(seed);
    std::vector<std::string> words = original;
    for (int64_t count = random.between(1, 3); count > 0; --count) {
      std::string& word = words[random.below(std::ssize(words))];
      word = random.one_in(4) ? "" : (random.one_in(3) ? word : "") + random.pick(original);
    }
    const std::string text = join(words, "");
    try {
      const std::string formatted = format_source("main.tn", text);
      EXPECT_EQ(format_source("main.tn", formatted), formatted) << seed;
      EXPECT_EQ(words_of(formatted), words_of(text)) << seed;
    } catch (const SourceError& error) {
      EXPECT_THAT(error.what(), HasSubstr(": error: ")) << seed;
    }
    try {
      check_source("main.tn", text);
    } catch (const SourceError& error) {
      EXPECT_THAT(error.what(), HasSubstr(": error: ")) << seed;
    }
  }
}

TEST(Docs, NameEveryBuiltIn) {
  const std::string page = read(TENON_TEST_DIR "/../docs/language.md");
  for (const std::string_view name : builtin_names()) {
    EXPECT_TRUE(page.find(fmt::format("`{}(", name)) != page.npos || page.find(fmt::format("`{}`", name)) != page.npos)
        << name;
  }
}

}  // namespace
}  // namespace tenon::lang
