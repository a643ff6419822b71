#include "cluster/grpc/job_certificate.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <array>
#include <memory>
#include <string_view>

#include "base/error.h"
#include "base/text.h"

namespace cnnbench::cluster {
namespace {

template <typename Object>
using OpenSslPointer = std::unique_ptr<Object, void (*)(Object*)>;

void require_openssl(bool succeeded) {
  if (!succeeded) {
    const char* reason = ERR_reason_error_string(ERR_get_error());
    throw RunError(
        formatted("cannot make a TLS key from the job's token: {}. It needs an OpenSSL with Ed25519.",
                  reason == nullptr ? "OpenSSL gives no reason" : reason));
  }
}

template <typename Object>
OpenSslPointer<Object> owned(Object* object, void (*release)(Object*)) {
  require_openssl(object != nullptr);
  return {object, release};
}

// Any 32 bytes are an Ed25519 key. Every caller sees its public half and can test guesses against that, which
// the rounds slow down.
OpenSslPointer<EVP_PKEY> key_from(const std::string& token) {
  constexpr std::string_view kSalt = "cnnbench job token 1";
  constexpr int kRounds = 200'000;
  std::array<unsigned char, 32> seed{};
  require_openssl(PKCS5_PBKDF2_HMAC(token.data(), static_cast<int>(token.size()),
                                    reinterpret_cast<const unsigned char*>(kSalt.data()), kSalt.size(),
                                    kRounds, EVP_sha256(), seed.size(), seed.data()) == 1);
  return owned(EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, nullptr, seed.data(), seed.size()),
               EVP_PKEY_free);
}

// Nothing in it depends on the host or its clock, and Ed25519 signs without randomness.
OpenSslPointer<X509> self_signed(EVP_PKEY* key) {
  OpenSslPointer<X509> certificate = owned(X509_new(), X509_free);
  X509* const fields = certificate.get();
  const auto name = owned(X509_NAME_new(), X509_NAME_free);
  const auto host = owned(X509V3_EXT_conf_nid(nullptr, nullptr, NID_subject_alt_name,
                                              formatted("DNS:{}", kCertifiedName).c_str()),
                          X509_EXTENSION_free);
  require_openssl(X509_NAME_add_entry_by_txt(name.get(), "CN", MBSTRING_ASC,
                                             reinterpret_cast<const unsigned char*>(kCertifiedName), -1, -1,
                                             0) == 1);
  constexpr int kVersion3 = 2;
  require_openssl(
      X509_set_version(fields, kVersion3) == 1 && ASN1_INTEGER_set(X509_get_serialNumber(fields), 1) == 1 &&
      X509_set_subject_name(fields, name.get()) == 1 && X509_set_issuer_name(fields, name.get()) == 1 &&
      X509_add_ext(fields, host.get(), -1) == 1 &&
      ASN1_TIME_set_string_X509(X509_getm_notBefore(fields), "19700101000000Z") == 1 &&
      ASN1_TIME_set_string_X509(X509_getm_notAfter(fields), "99991231235959Z") == 1 &&
      X509_set_pubkey(fields, key) == 1 && X509_sign(fields, key, nullptr) > 0);
  return certificate;
}

template <typename Write>
std::string pem_text(Write write) {
  const auto memory = owned(BIO_new(BIO_s_mem()), BIO_free_all);
  require_openssl(write(memory.get()) == 1);
  char* text = nullptr;
  const auto size = static_cast<size_t>(BIO_get_mem_data(memory.get(), &text));
  return {text, size};
}

}  // namespace

JobCertificate derive_certificate(const std::string& token) {
  const OpenSslPointer<EVP_PKEY> key = key_from(token);
  const OpenSslPointer<X509> certificate = self_signed(key.get());
  return {.private_key = pem_text([&](BIO* out) {
            return PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
          }),
          .certificate = pem_text([&](BIO* out) { return PEM_write_bio_X509(out, certificate.get()); })};
}

}  // namespace cnnbench::cluster
