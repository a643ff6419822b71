#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string_view>
#include <vector>

// Python's pickles, of protocols 0 to 5, read as data. A pickle is a program that may call any function. Here
// a call is only written down, and only if it is one of those by which NumPy stores an array.

namespace cnnbench::formats {

// Bounds the memory that a pickle can ask for, since none makes more than one object.
inline constexpr int64_t kMaxPickleInstructions = 2'000'000;

struct PickledObject {
  enum class Kind : uint8_t { kOther, kInteger, kString, kSequence, kDictionary, kGlobal, kCall };

  Kind kind = Kind::kOther;  // None and floats are kOther; booleans are integers
  int64_t integer = 0;
  // The bytes of a string (text is in Latin-1, with '?' for what that lacks), or the name, without its
  // module, of a global or of the function called.
  std::string_view text;
  // The elements of a list or tuple, a dictionary's keys and values in turn, or a call's arguments.
  std::vector<const PickledObject*> items;
  const PickledObject* state = nullptr;  // what a call's result is given by __setstate__

  // Each throws a FormatError if the object is of another kind, or too short.
  int64_t as_integer() const;
  std::string_view as_string() const;
  const PickledObject& at(size_t index) const;
  // The value of a string key, or null.
  const PickledObject* find(std::string_view key) const;
};

// Owns its objects, which may refer to each other in circles.
class Pickle {
 public:
  // Throws a FormatError if the bytes are malformed, over the limit, or name a global that is not data.
  // It decodes strings in place, and borrows them, so the bytes must outlive it.
  explicit Pickle(std::span<char> bytes);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const PickledObject& root() const { return *root_; }

 private:
  std::deque<PickledObject> objects_;
  const PickledObject* root_;
};

}  // namespace cnnbench::formats
