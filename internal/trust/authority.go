package trust

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// Authority is a certificate authority derived from the cluster secret, so that
// all the servers that share the secret have it without passing keys around.
type Authority struct {
	key         *ecdsa.PrivateKey
	certificate *x509.Certificate
}

// Purpose keeps a certificate made for clients from being accepted on a route.
type Purpose string

const (
	ForClients Purpose = "clients"
	ForRoutes  Purpose = "routes"
)

// Anyone who connects sees the public key, so guessing the secret from it is made slow.
const deriveRounds = 100_000

// Derive returns the authority that a secret stands for.
func Derive(secret string, purpose Purpose) (*Authority, error) {
	var key *ecdsa.PrivateKey
	// One seed in four billion is not a valid key; the next salt is tried.
	for salt := "belfry authority for " + string(purpose); key == nil; salt += "+" {
		seed, err := pbkdf2.Key(sha256.New, secret, []byte(salt), deriveRounds, sha256.Size)
		if err != nil {
			return nil, err
		}
		key, _ = ecdsa.ParseRawPrivateKey(elliptic.P256(), seed)
	}
	public, err := x509.MarshalPKIXPublicKey(&key.PublicKey)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "Belfry authority " + pinOf(&x509.Certificate{RawSubjectPublicKeyInfo: public})[:8]},
		NotBefore:             time.Unix(0, 0),
		NotAfter:              time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC),
		KeyUsage:              x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
	}
	a := &Authority{key: key, certificate: template}
	a.certificate, err = a.sign(template, &key.PublicKey)
	return a, err
}

func (a *Authority) sign(template *x509.Certificate, key *ecdsa.PublicKey) (*x509.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, a.certificate, key, a.key)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}

// Pin is what a token carries so that its holder can recognise the authority.
func (a *Authority) Pin() string { return pinOf(a.certificate) }

// PEM is the authority's certificate, for browsers, curl and the nats command.
func (a *Authority) PEM() []byte { return encode(a.certificate) }

func encode(certificate *x509.Certificate) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})
}

// Endorse returns, as PEM, the certificates that lead whoever trusts a to trust its successor.
func (a *Authority) Endorse(successor *Authority) ([]byte, error) {
	template := *successor.certificate
	template.SerialNumber = nil
	endorsed, err := a.sign(&template, &successor.key.PublicKey)
	if err != nil {
		return nil, err
	}
	return append(encode(endorsed), a.PEM()...), nil
}

// A server makes itself a new certificate at each start, and again halfway through this time.
const certificateLife = 365 * 24 * time.Hour

// issue makes a certificate for names, followed by the authority's own and any endorsements.
func (a *Authority) issue(names []string, endorsements []byte) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "belfry server"},
		NotBefore:   time.Now().Add(-certificateLife), // A host whose clock is behind must still connect.
		NotAfter:    time.Now().Add(certificateLife),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	leaf, err := a.sign(template, &key.PublicKey)
	if err != nil {
		return nil, err
	}
	chain := [][]byte{leaf.Raw, a.certificate.Raw}
	for block, rest := pem.Decode(endorsements); block != nil; block, rest = pem.Decode(rest) {
		chain = append(chain, block.Bytes)
	}
	return &tls.Certificate{Certificate: chain, PrivateKey: key, Leaf: leaf}, nil
}
