#pragma once

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cluster/mesh.h"

namespace cnnbench::cluster {

// A tag of the completion queue, whose thread runs and deletes it.
using Completion = std::function<void(bool ok)>;
inline void* when_done(Completion completion) { return new Completion(std::move(completion)); }

// One two-way stream between two members, for a channel or for heartbeats. HTTP/2 limits the unread bytes of
// each stream apart, so a lane never waits for another, and nobody can make us buffer without bound.
//
// A transfer travels as chunks, each of which starts with the size of the whole. All calls, and all
// completions, are made under the carrier's lock.
class Lane : public std::enable_shared_from_this<Lane> {
 public:
  static constexpr size_t kChunkBytes = 1 << 20;
  static constexpr int kLargestMessage = kChunkBytes + sizeof(uint64_t);

  // One of these pairs is used, by who called whom.
  grpc::ClientContext call_context;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> call;
  grpc::GenericServerContext answer_context;
  grpc::GenericServerAsyncReaderWriter answer{&answer_context};

  grpc::Status status;  // of a call that was turned down
  bool welcomed = false;

  void open(CarrierEvents& events, int peer, bool for_heartbeats) {
    events_ = &events;
    peer_ = peer;
    for_heartbeats_ = for_heartbeats;
    read_next();
  }

  void cancel() { call ? call_context.TryCancel() : answer_context.TryCancel(); }
  bool is_writing() const { return writing_; }

  void start(const Transfer& transfer) {
    if (transfer.kind == Transfer::Kind::kSend) {
      sending_ = {transfer};
      write_next();
    } else {
      receiving_ = {transfer};
      deliver();
    }
  }

  void notify(std::string heartbeat) {
    heartbeats_.push_back(std::move(heartbeat));
    write_next();
  }

 private:
  struct Progress {
    Transfer transfer;
    size_t done = 0;

    std::span<std::byte> next_chunk() const {
      return transfer.bytes.subspan(done, std::min(kChunkBytes, transfer.bytes.size() - done));
    }
  };

  void count_chunk(std::optional<Progress>& progress) {
    progress->done += progress->next_chunk().size();
    if (progress->done == progress->transfer.bytes.size()) {
      events_->finished(std::exchange(progress, std::nullopt)->transfer.id);
    }
  }

  void write_next() {
    if (writing_ || broken_ || (heartbeats_.empty() && !sending_)) {
      return;
    }
    std::vector<grpc::Slice> slices;
    if (sending_) {
      // A copy, because gRPC holds on to its slices for as long as a frozen peer does not read.
      const uint64_t total = sending_->transfer.bytes.size();
      slices.emplace_back(&total, sizeof total);
      slices.emplace_back(sending_->next_chunk().data(), sending_->next_chunk().size());
      count_chunk(sending_);
    } else {
      slices.emplace_back(heartbeats_.front());
      heartbeats_.pop_front();
    }
    writing_ = true;
    const grpc::ByteBuffer message(slices.data(), slices.size());
    void* tag = when_done([self = shared_from_this()](bool ok) {
      self->writing_ = false;
      ok ? self->write_next() : self->give_up();
    });
    call ? call->Write(message, tag) : answer.Write(message, tag);
  }

  // A read is always under way, or its message waits here, so a broken connection shows at once.
  void read_next() {
    void* tag = when_done([self = shared_from_this()](bool ok) {
      self->has_message_ = ok;
      ok ? self->deliver() : self->give_up();
    });
    call ? call->Read(&message_, tag) : answer.Read(&message_, tag);
  }

  void give_up() {
    broken_ = true;
    events_->lost(peer_);
  }

  // Spreads the message over the two. False, with nothing copied, unless it has just their size.
  bool copy_message(std::span<std::byte> head, std::span<std::byte> body) const {
    std::vector<grpc::Slice> slices;
    if (message_.Length() != head.size() + body.size() || !message_.Dump(&slices).ok()) {
      return false;
    }
    for (const grpc::Slice& slice : slices) {
      for (size_t done = 0; done < slice.size();) {
        std::span<std::byte>& target = head.empty() ? body : head;
        const size_t count = std::min(target.size(), slice.size() - done);
        std::memcpy(target.data(), slice.begin() + done, count);
        target = target.subspan(count);
        done += count;
      }
    }
    return true;
  }

  void deliver() {
    if (!has_message_) {
      return;
    }
    if (for_heartbeats_) {
      std::string heartbeat(std::min(message_.Length(), kLargestHeartbeat), '\0');
      events_->heard(peer_, copy_message({}, std::as_writable_bytes(std::span(heartbeat))) ? heartbeat : "");
    } else if (receiving_) {
      uint64_t total = 0;
      if (!copy_message(std::as_writable_bytes(std::span(&total, 1)), receiving_->next_chunk()) ||
          total != receiving_->transfer.bytes.size()) {
        events_->wrong_size(receiving_->transfer);
        return;
      }
      events_->bytes_came(peer_);
      count_chunk(receiving_);
    } else {
      return;
    }
    has_message_ = false;
    message_.Clear();
    read_next();
  }

  CarrierEvents* events_ = nullptr;
  int peer_ = 0;
  bool for_heartbeats_ = false;
  bool broken_ = false;

  std::deque<std::string> heartbeats_;
  std::optional<Progress> sending_;
  bool writing_ = false;

  std::optional<Progress> receiving_;
  grpc::ByteBuffer message_;
  bool has_message_ = false;
};

}  // namespace cnnbench::cluster
