#pragma once

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_builder.h>

#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "cluster/grpc/job_certificate.h"
#include "cluster/grpc/lane.h"
#include "cluster/join.h"

namespace cnnbench::cluster {

// How gRPC's servers and channels are set up. Names are resolved before they get here: gRPC's own resolver
// ignores nsswitch.conf, and waits for minutes before it tries a name again.

struct Credentials {
  std::shared_ptr<grpc::ChannelCredentials> to_call;
  std::shared_ptr<grpc::ServerCredentials> to_answer;
};

// Plain TCP without a token. With one, TLS in which each end must show the job's certificate.
inline Credentials credentials_from(const std::string& token) {
  if (token.empty()) {
    return {grpc::InsecureChannelCredentials(), grpc::InsecureServerCredentials()};
  }
  const JobCertificate job = derive_certificate(token);
  grpc::SslServerCredentialsOptions server(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  server.pem_root_certs = job.certificate;
  server.pem_key_cert_pairs.push_back({job.private_key, job.certificate});
  return {grpc::SslCredentials({.pem_root_certs = job.certificate,
                                .pem_private_key = job.private_key,
                                .pem_cert_chain = job.certificate}),
          grpc::SslServerCredentials(server)};
}

// Only --peer_timeout_secs may end a silent connection: it alone excuses a job that is suspended as a whole.
// gRPC takes INT_MAX as "off", which would leave the kernel to give up after a quarter of an hour.
inline constexpr int kAsGoodAsNeverMs = 2'000'000'000;

inline constexpr std::pair<const char*, int> kSettingsOfBothEnds[] = {
    {GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 4 << 20},  // the first window
    {GRPC_ARG_KEEPALIVE_TIME_MS, kAsGoodAsNeverMs},
    {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kAsGoodAsNeverMs},  // also TCP_USER_TIMEOUT, which is 20 s otherwise
    // These two are 60 s otherwise, and have no name in gRPC's public headers.
    {"grpc.http2.ping_timeout_ms", kAsGoodAsNeverMs},
    {"grpc.http2.settings_timeout", kAsGoodAsNeverMs},
};

// A connection of its own, past any proxy.
inline std::shared_ptr<grpc::Channel> open_channel(const Address& numeric, const Credentials& credentials) {
  grpc::ChannelArguments arguments;
  for (const auto& [name, value] : kSettingsOfBothEnds) {
    arguments.SetInt(name, value);
  }
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetSslTargetNameOverride(kCertifiedName);
  arguments.SetMaxReceiveMessageSize(Lane::kLargestMessage);
  return grpc::CreateCustomChannel((numeric.is_ipv6() ? "ipv6:" : "ipv4:") + numeric.text(),
                                   credentials.to_call, arguments);
}

// Strangers must leave the job its memory, and descriptors for its data and checkpoints. A member needs one
// connection, and for a moment a second.
inline int most_connections(size_t members) {
  constexpr rlim_t kMostSpare = 2048;
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  return static_cast<int>(2 * members + std::min(descriptors.rlim_cur / 2, kMostSpare));
}

struct Listener {
  grpc::AsyncGenericService service;
  std::unique_ptr<grpc::ServerCompletionQueue> queue;
  std::unique_ptr<grpc::Server> server;
};

// On those of the addresses that are this machine's. The RunError reads on after a member's name.
inline void listen_on(const std::vector<Address>& numeric, const Credentials& credentials, size_t members,
                      Listener& listener) {
  constexpr int kPatienceWithStrangersMs = 10'000;
  grpc::ServerBuilder builder;
  bool has_own = false;
  for (const Address& address : numeric) {
    // gRPC would only log the cause, and is content if one address of several works.
    if (const int error = listening_error(address); error == 0) {
      builder.AddListeningPort(address.text(), credentials.to_answer);
      has_own = true;
    } else if (error != EADDRNOTAVAIL) {
      throw RunError(formatted(
          "cannot listen on {}: {}. {} another port.", address.text(), describe_errno(error),
          error == EADDRINUSE ? "Check --job_name and --task_index, end the process that has it, or list"
                              : "List"));
    }
  }
  if (!has_own) {
    throw RunError(
        formatted("cannot listen on {}, which is no address of this machine. Check --job_name and "
                  "--task_index, and list each process under an address of its own machine or container.",
                  numeric.front().text()));
  }
  for (const auto& [name, value] : kSettingsOfBothEnds) {
    builder.AddChannelArgument(name, value);
  }
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, 2 * kLanesPerPeer);
  builder.AddChannelArgument(GRPC_ARG_MAX_ALLOWED_INCOMING_CONNECTIONS, most_connections(members));
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, kPatienceWithStrangersMs);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, kPatienceWithStrangersMs);
  // The pings that size the window would otherwise count as abuse, and end the connection.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  builder.SetMaxReceiveMessageSize(Lane::kLargestMessage);
  builder.RegisterAsyncGenericService(&listener.service);
  listener.queue = builder.AddCompletionQueue();
  listener.server = builder.BuildAndStart();
  if (!listener.server) {
    throw RunError(formatted("cannot listen on {}. Another process may have just taken the port.",
                             numeric.front().text()));
  }
}

}  // namespace cnnbench::cluster
