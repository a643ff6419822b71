#pragma once

#include <string>

namespace cnnbench::cluster {

// The name in every job's certificate. It belongs to no host.
inline constexpr const char* kCertifiedName = "job.invalid";

// Both in PEM.
struct JobCertificate {
  std::string private_key;
  std::string certificate;  // self-signed
};

// The same token gives the same key and certificate on every host. Members trust no other certificate, so a
// TLS handshake succeeds only if both ends know the token. The token itself never travels.
JobCertificate derive_certificate(const std::string& token);

}  // namespace cnnbench::cluster
