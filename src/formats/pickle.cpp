#include "formats/pickle.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "base/text.h"
#include "formats/input_file.h"

// The instructions are documented in Python's module pickletools, whose names the comments give.

namespace cnnbench::formats {
namespace {

// The ways in which pickles spell strings. Each function decodes in place, to one byte for each character:
// its Latin-1 code, or '?' if it has none. Each throws a FormatError on a malformed spelling.

[[noreturn]] void refuse_string() { throw FormatError("a string in the pickle is malformed"); }

std::string_view take(std::string_view& rest, size_t count) {
  if (count > rest.size()) {
    refuse_string();
  }
  const std::string_view taken = rest.substr(0, count);
  rest.remove_prefix(count);
  return taken;
}

uint32_t take_byte(std::string_view& rest) { return static_cast<uint8_t>(take(rest, 1).front()); }

uint32_t take_hexadecimal(std::string_view& rest, size_t digits) {
  const std::optional<uint32_t> number = integer_from<uint32_t>(take(rest, digits), 16);
  if (!number) {
    refuse_string();
  }
  return *number;
}

// take_character(rest) consumes at least one byte, so the writing never overtakes the reading.
template <typename TakeCharacter>
std::string_view decode(std::span<char> text, const TakeCharacter& take_character) {
  size_t length = 0;
  for (std::string_view rest(text.data(), text.size()); !rest.empty(); ++length) {
    const uint32_t code = take_character(rest);
    text[length] = code <= 0xFF ? static_cast<char>(code) : '?';
  }
  return {text.data(), length};
}

std::string_view decode_utf8(std::span<char> text) {
  return decode(text, [](std::string_view& rest) {
    uint32_t code = take_byte(rest);
    const int bytes = std::countl_one(static_cast<uint8_t>(code));
    code &= 0xFFU >> bytes;
    for (int i = 1; i < bytes; ++i) {
      code = (code << 6) | (take_byte(rest) & 0x3F);
    }
    return code;
  });
}

// Python 2's repr() of a string: in quotes, with backslash escapes.
std::string_view decode_quoted(std::span<char> text) {
  if (text.size() < 2 || text.front() != text.back() || (text.front() != '\'' && text.front() != '"')) {
    refuse_string();
  }
  return decode(text.subspan(1, text.size() - 2), [](std::string_view& rest) -> uint32_t {
    if (const uint32_t code = take_byte(rest); code != '\\') {
      return code;
    }
    switch (const uint32_t escaped = take_byte(rest)) {
      case 'x':
        return take_hexadecimal(rest, 2);
      case 'n':
        return '\n';
      case 'r':
        return '\r';
      case 't':
        return '\t';
      default:
        return escaped;
    }
  });
}

// Python's raw-unicode-escape: Latin-1 in which only \uXXXX and \UXXXXXXXX are special.
std::string_view decode_unicode_escapes(std::span<char> text) {
  return decode(text, [](std::string_view& rest) {
    if (rest.starts_with("\\u") || rest.starts_with("\\U")) {
      const size_t digits = take(rest, 2).back() == 'u' ? 4 : 8;
      return take_hexadecimal(rest, digits);
    }
    return take_byte(rest);
  });
}

using enum PickledObject::Kind;

bool is_data(std::string_view module, std::string_view name) {
  constexpr std::array<std::string_view, 5> kOfNumpy = {"dtype", "ndarray", "scalar", "_frombuffer",
                                                        "_reconstruct"};
  if (module == "numpy" || module.starts_with("numpy.")) {
    return std::ranges::count(kOfNumpy, name) > 0;
  }
  return (module == "_codecs" && name == "encode") || (module == "collections" && name == "OrderedDict") ||
         ((module == "__builtin__" || module == "builtins") && name == "bytes");
}

// Short, and free of what would steer a terminal.
std::string printable(std::string_view text) {
  std::string shown(text.substr(0, 40));
  std::ranges::replace_if(shown, [](char c) { return c < ' ' || c > '~'; }, '?');
  return shown;
}

class Unpickler {
 public:
  Unpickler(std::span<char> bytes, std::deque<PickledObject>& objects) : bytes_(bytes), objects_(objects) {}

  const PickledObject* run() {
    for (int64_t count = 0; count < kMaxPickleInstructions; ++count) {
      start_ = position_;
      const char code = take(1)[0];
      if (code == '.') {  // STOP
        return pop();
      }
      if (!push_number(code) && !push_string(code) && !build_container(code) && !build_call(code) &&
          !keep_books(code)) {
        fail(formatted("0x{:02X} is no instruction for plain data", static_cast<uint8_t>(code)));
      }
    }
    throw FormatError(
        formatted("the pickle has more than the limit of {} instructions", kMaxPickleInstructions));
  }

 private:
  // Each of the next five carries out the instructions of one family, and returns false for any other.

  bool push_number(char code) {
    switch (code) {
      case 'J':  // BININT
        return push_integer(take_number<int32_t>());
      case 'K':  // BININT1
        return push_integer(take_number<uint8_t>());
      case 'M':  // BININT2
        return push_integer(take_number<uint16_t>());
      case 'I':  // INT
      case 'L':  // LONG
        return push_integer(take_decimal_line());
      case '\x88':  // NEWTRUE
      case '\x89':  // NEWFALSE
        return push_integer(code == '\x88' ? 1 : 0);
      case '\x8A':  // LONG1
        return push_long(take_counted<uint8_t>());
      case 'F':  // FLOAT
        take_line();
        return push({});
      case 'G':  // BINFLOAT
        take(sizeof(double));
        return push({});
      case 'N':  // NONE
        return push({});
      default:
        return false;
    }
  }

  bool push_string(char code) {
    switch (code) {
      case 'C':  // SHORT_BINBYTES
      case 'U':  // SHORT_BINSTRING
        return push_text(view(take_counted<uint8_t>()));
      case 'B':  // BINBYTES
      case 'T':  // BINSTRING
        return push_text(view(take_counted<uint32_t>()));
      case '\x8E':  // BINBYTES8
      case '\x96':  // BYTEARRAY8
        return push_text(view(take_counted<uint64_t>()));
      case '\x8C':  // SHORT_BINUNICODE
        return push_text(decode_utf8(take_counted<uint8_t>()));
      case 'X':  // BINUNICODE
        return push_text(decode_utf8(take_counted<uint32_t>()));
      case 'S':  // STRING
        return push_text(decode_quoted(take_line()));
      case 'V':  // UNICODE
        return push_text(decode_unicode_escapes(take_line()));
      default:
        return false;
    }
  }

  bool build_container(char code) {
    switch (code) {
      case ']':  // EMPTY_LIST
      case ')':  // EMPTY_TUPLE
        return push({.kind = kSequence});
      case '\x85':  // TUPLE1
      case '\x86':  // TUPLE2
      case '\x87':  // TUPLE3
        return push({.kind = kSequence, .items = pop_items(code - '\x84')});
      case 'l':  // LIST
      case 't':  // TUPLE
        return push({.kind = kSequence, .items = pop_to_mark()});
      case '}':  // EMPTY_DICT
        return push({.kind = kDictionary});
      case 'd':  // DICT
        return push({.kind = kDictionary, .items = pop_to_mark()});
      case 'a':  // APPEND
        return extend(kSequence, pop_items(1));
      case 'e':  // APPENDS
        return extend(kSequence, pop_to_mark());
      case 's':  // SETITEM
        return extend(kDictionary, pop_items(2));
      case 'u':  // SETITEMS
        return extend(kDictionary, pop_to_mark());
      default:
        return false;
    }
  }

  bool build_call(char code) {
    switch (code) {
      case 'c': {  // GLOBAL
        const std::string_view module = view(take_line());
        return push_global(module, view(take_line()));
      }
      case '\x93': {  // STACK_GLOBAL
        const std::string_view name = pop()->as_string();
        return push_global(pop()->as_string(), name);
      }
      case 'R': {  // REDUCE
        const PickledObject* arguments = pop();
        return push_call(*pop(), *arguments);
      }
      case 'b': {  // BUILD
        const PickledObject* state = pop();
        top()->state = state;
        return true;
      }
      default:
        return false;
    }
  }

  bool keep_books(char code) {
    switch (code) {
      case '(':  // MARK
        marks_.push_back(stack_.size());
        return true;
      case '\x80':  // PROTO
      case '\x95':  // FRAME
        take(code == '\x80' ? 1 : sizeof(uint64_t));
        return true;
      case 'p':  // PUT
        return remember(take_decimal_line());
      case 'q':  // BINPUT
        return remember(take_number<uint8_t>());
      case 'r':  // LONG_BINPUT
        return remember(take_number<uint32_t>());
      case '\x94':  // MEMOIZE
        return remember(std::ssize(memo_));
      case 'g':  // GET
        return recall(take_decimal_line());
      case 'h':  // BINGET
        return recall(take_number<uint8_t>());
      case 'j':  // LONG_BINGET
        return recall(take_number<uint32_t>());
      default:
        return false;
    }
  }

  bool push(PickledObject object) {
    stack_.push_back(&objects_.emplace_back(std::move(object)));
    return true;
  }
  bool push_integer(int64_t value) { return push({.kind = kInteger, .integer = value}); }
  bool push_text(std::string_view text) { return push({.kind = kString, .text = text}); }

  // Two's complement, of any length.
  bool push_long(std::span<char> digits) {
    if (digits.size() > sizeof(int64_t)) {
      return push({});
    }
    std::string widened(view(digits));
    widened.resize(sizeof(int64_t), !digits.empty() && (digits.back() & 0x80) != 0 ? '\xFF' : '\0');
    return push_integer(load_little_endian<int64_t>(widened));
  }

  bool push_global(std::string_view module, std::string_view name) {
    if (!is_data(module, name)) {
      throw FormatError(formatted("the pickle asks at byte {} for '{}.{}', which is code, not data", start_,
                                  printable(module), printable(name)));
    }
    return push({.kind = kGlobal, .text = name});
  }

  bool push_call(const PickledObject& function, const PickledObject& arguments) {
    constexpr size_t kMostArguments = 8;  // they are copied
    if (function.kind != kGlobal || arguments.kind != kSequence || arguments.items.size() > kMostArguments) {
      fail("a call is malformed");
    }
    if (function.text == "OrderedDict") {
      return push({.kind = kDictionary});
    }
    // How Python 3 writes bytes in the protocols of Python 2: as text, to be encoded in Latin-1.
    if (function.text == "encode" || function.text == "bytes") {
      return push_text(arguments.items.empty() ? "" : arguments.at(0).as_string());
    }
    return push({.kind = kCall, .text = function.text, .items = arguments.items});
  }

  bool extend(PickledObject::Kind kind, const std::vector<const PickledObject*>& items) {
    if (top()->kind != kind) {
      fail("items are added to what cannot hold them");
    }
    top()->items.insert(top()->items.end(), items.begin(), items.end());
    return true;
  }

  bool remember(int64_t key) {
    memo_[key] = top();
    return true;
  }

  bool recall(int64_t key) {
    const auto found = memo_.find(key);
    if (found == memo_.end()) {
      fail("it refers to an object that was never stored");
    }
    stack_.push_back(found->second);
    return true;
  }

  void require_objects(int64_t count) const {
    if (count < 0 || count > std::ssize(stack_)) {
      fail("an instruction lacks its operands");
    }
  }

  PickledObject* top() const {
    require_objects(1);
    return stack_.back();
  }

  const PickledObject* pop() { return pop_items(1).front(); }

  std::vector<const PickledObject*> pop_items(int64_t count) {
    require_objects(count);
    std::vector<const PickledObject*> items(stack_.end() - count, stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  std::vector<const PickledObject*> pop_to_mark() {
    if (marks_.empty()) {
      fail("an instruction lacks its mark");
    }
    const auto mark = static_cast<int64_t>(marks_.back());
    marks_.pop_back();
    return pop_items(std::ssize(stack_) - mark);
  }

  static std::string_view view(std::span<char> bytes) { return {bytes.data(), bytes.size()}; }

  std::span<char> take(uint64_t count) {
    if (count > bytes_.size() - position_) {
      throw FormatError(formatted("the pickle ends early, after {} bytes", bytes_.size()));
    }
    position_ += count;
    return bytes_.subspan(position_ - count, count);
  }

  template <typename Number>
  Number take_number() {
    return load_little_endian<Number>(view(take(sizeof(Number))));
  }

  template <typename Count>
  std::span<char> take_counted() {
    return take(take_number<Count>());
  }

  std::span<char> take_line() {
    const std::span<char> line = take(view(bytes_.subspan(position_)).find('\n'));
    take(1);
    return line;
  }

  // A long ends in an L, which is passed over.
  int64_t take_decimal_line() {
    const std::span<char> line = take_line();
    int64_t number = 0;
    if (std::from_chars(line.data(), line.data() + line.size(), number).ec != std::errc()) {
      fail("a number is malformed");
    }
    return number;
  }

  [[noreturn]] void fail(std::string_view cause) const {
    throw FormatError(formatted("the file is no pickle, or is damaged at byte {} ({})", start_, cause));
  }

  std::span<char> bytes_;  // strings are decoded in place
  size_t position_ = 0;
  size_t start_ = 0;  // of the current instruction
  std::deque<PickledObject>& objects_;
  std::vector<PickledObject*> stack_;
  std::vector<size_t> marks_;
  std::map<int64_t, PickledObject*> memo_;
};

void require(bool holds, std::string_view expected) {
  if (!holds) {
    throw FormatError(formatted("the pickle holds something else where {} belongs", expected));
  }
}

}  // namespace

int64_t PickledObject::as_integer() const {
  require(kind == kInteger, "an integer");
  return integer;
}

std::string_view PickledObject::as_string() const {
  require(kind == kString, "a string");
  return text;
}

const PickledObject& PickledObject::at(size_t index) const {
  require(index < items.size(), "a longer list");
  return *items[index];
}

const PickledObject* PickledObject::find(std::string_view key) const {
  require(kind == kDictionary && items.size() % 2 == 0, "a dictionary");
  const PickledObject* value = nullptr;
  for (size_t i = 0; i < items.size(); i += 2) {
    if (items[i]->kind == kString && items[i]->text == key) {
      value = items[i + 1];
    }
  }
  return value;
}

Pickle::Pickle(std::span<char> bytes) : root_(Unpickler(bytes, objects_).run()) {}

}  // namespace cnnbench::formats
