package secrets

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"

	"github.com/belfry/belfry/events"
)

// ClusterSecrets are what the keys derive from. Values are encrypted under Current, and read under any.
type ClusterSecrets struct {
	Current string
	// Next is what other servers may already use, in the middle of a rotation.
	Next string
	// Previous are being retired: values under them are encrypted again.
	Previous []string
}

type key struct {
	cipher.AEAD
	retired bool
}

// keys has the current one first.
type keys []key

func deriveKeys(from ClusterSecrets) (all keys, err error) {
	for i, secret := range append([]string{from.Current, from.Next}, from.Previous...) {
		if i > 0 && secret == "" {
			continue
		}
		derived, err := hkdf.Key(sha256.New, []byte(secret), nil, "belfry project secrets", 32)
		if err != nil {
			return nil, err
		}
		block, err := aes.NewCipher(derived)
		if err != nil {
			return nil, err
		}
		aead, err := cipher.NewGCMWithRandomNonce(block)
		if err != nil {
			return nil, err
		}
		all = append(all, key{aead, i > 1})
	}
	return all, nil
}

// binding keeps a ciphertext from being read under another project or name.
func binding(project events.ProjectName, name events.SecretName) []byte {
	return []byte(string(project) + "/" + string(name))
}

func (all keys) encrypt(project events.ProjectName, name events.SecretName, value events.SecretValue) entry {
	return entry{Ciphertext: all[0].Seal(nil, nil, []byte(value), binding(project, name)), value: value}
}

// decrypt leaves the value empty if no key fits.
func (all keys) decrypt(project events.ProjectName, name events.SecretName, ciphertext []byte) entry {
	for _, k := range all {
		if value, err := k.Open(nil, nil, ciphertext, binding(project, name)); err == nil {
			return entry{ciphertext, events.SecretValue(value), k.retired}
		}
	}
	return entry{Ciphertext: ciphertext}
}
