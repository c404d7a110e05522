package ingest

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"hash"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
)

// tolerance is how far a signed timestamp may be from the server's time.
const tolerance = 5 * time.Minute

// signature checks a body as it arrives, so that one which is not yet verified need not be in memory.
type signature struct {
	hash.Hash
	// given are those that the request has. While a sender changes its secret, there are several.
	given [][]byte
}

func newSignature(key []byte, prefix string) *signature {
	s := &signature{Hash: hmac.New(sha256.New, key)}
	s.Write([]byte(prefix))
	return s
}

// add ignores a signature that cannot be decoded.
func (s *signature) add(given []byte, err error) {
	if err == nil && len(given) == sha256.Size {
		s.given = append(s.given, given)
	}
}

// check is called once the body has been written. A nil signature stands for a token that has matched.
func (s *signature) check() error {
	if s == nil {
		return nil
	}
	sum := s.Sum(nil)
	if !slices.ContainsFunc(s.given, func(given []byte) bool { return hmac.Equal(given, sum) }) {
		return unverified("the signature does not match the body")
	}
	return nil
}

func unverified(rule string, args ...any) error {
	return events.Problemf(wire.Unauthenticated, "", rule, args...).Try("give the sender the value of the trigger's secret, and check the trigger's verify")
}

// checkHeaders verifies all that it can without the body, and returns the signature that the body must have, if any.
func checkHeaders(verify trigger.Verify, secret string, h http.Header, now time.Time) (s *signature, err error) {
	var header string
	switch verify {
	case trigger.GitLab:
		return nil, checkToken("X-Gitlab-Token", h.Get("X-Gitlab-Token"), secret)
	case trigger.Token:
		scheme, token, _ := strings.Cut(h.Get("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") {
			token = ""
		}
		return nil, checkToken("Authorization: Bearer", strings.TrimSpace(token), secret)
	case trigger.GitHub:
		header, s = "X-Hub-Signature-256", newSignature([]byte(secret), "")
		if digits, has := strings.CutPrefix(h.Get(header), "sha256="); has {
			s.add(hex.DecodeString(digits))
		}
	case trigger.Stripe:
		header = "Stripe-Signature"
		s, err = stripeSignature(secret, h.Get(header), now)
	case trigger.Standard:
		header = "Webhook-Signature"
		s, err = standardSignature(secret, h, now)
	}
	if err == nil && (s == nil || len(s.given) == 0) {
		err = unverified("the header %s is missing or malformed", header)
	}
	return s, err
}

// checkToken compares digests, so that the time it takes does not show the secret's length.
func checkToken(header, given, secret string) error {
	a, b := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(secret))
	if given == "" || !hmac.Equal(a[:], b[:]) {
		return unverified("the header %s is missing or wrong", header)
	}
	return nil
}

func stripeSignature(secret, header string, now time.Time) (*signature, error) {
	fields := map[string][]string{}
	for field := range strings.SplitSeq(header, ",") {
		name, value, _ := strings.Cut(strings.TrimSpace(field), "=")
		fields[name] = append(fields[name], value)
	}
	if len(fields["t"]) != 1 {
		return nil, nil
	}
	s := newSignature([]byte(secret), fields["t"][0]+".")
	for _, digits := range fields["v1"] {
		s.add(hex.DecodeString(digits))
	}
	return s, checkTimestamp(fields["t"][0], now)
}

func standardSignature(secret string, h http.Header, now time.Time) (*signature, error) {
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
	if err != nil || len(key) == 0 {
		return nil, unverified("the trigger's secret is not whsec_ followed by base64")
	}
	id, timestamp := h.Get("Webhook-Id"), h.Get("Webhook-Timestamp")
	if id == "" {
		return nil, unverified("the header Webhook-Id is missing")
	}
	s := newSignature(key, id+"."+timestamp+".")
	for versioned := range strings.FieldsSeq(h.Get("Webhook-Signature")) {
		if encoded, has := strings.CutPrefix(versioned, "v1,"); has {
			s.add(base64.StdEncoding.DecodeString(encoded))
		}
	}
	return s, checkTimestamp(timestamp, now)
}

func checkTimestamp(text string, now time.Time) error {
	secs, err := strconv.ParseInt(text, 10, 64)
	if err != nil || secs < now.Add(-tolerance).Unix() || secs > now.Add(tolerance).Unix() {
		return events.Problemf(wire.Unauthenticated, "", "the signature's timestamp is not within 5 minutes of the server's time").Try("sign it again, and check both clocks")
	}
	return nil
}

// deliveryID is what a sender keeps the same when it sends a verified webhook again. It may be empty.
func deliveryID(verify trigger.Verify, h http.Header, body *upload) string {
	key := h.Get("Idempotency-Key")
	switch verify {
	case trigger.GitHub:
		return cmp.Or(h.Get("X-Github-Delivery"), key)
	case trigger.Standard:
		return h.Get("Webhook-Id")
	case trigger.Stripe:
		return cmp.Or(stripeEventID(body.open()), key)
	case trigger.GitLab:
		// Events that cause each other share this header, so the body tells them apart.
		if event := h.Get("X-Gitlab-Event-Uuid"); key == "" && event != "" {
			sum := sha256.New()
			_, _ = io.Copy(sum, body.open()) // A body that cannot be read fails when it is stored.
			return event + "/" + hex.EncodeToString(sum.Sum(nil)[:12])
		}
	}
	return key
}

// stripeEventID is the id at the top level of a JSON object.
func stripeEventID(body io.Reader) string {
	d := jsontext.NewDecoder(body)
	if opening, err := d.ReadToken(); err != nil || opening.Kind() != '{' {
		return ""
	}
	for {
		name, err := d.ReadToken()
		if err != nil || name.Kind() != '"' {
			return ""
		}
		if name.String() == "id" && d.PeekKind() == '"' {
			id, err := d.ReadToken()
			if err != nil {
				return ""
			}
			return id.String()
		}
		if d.SkipValue() != nil {
			return ""
		}
	}
}

// credentialWords mark the headers that work must not get. A signature is one: with the body, it can be sent again.
var credentialWords = []string{"authoriz", "authentic", "-auth-", "cookie", "token", "secret", "signature", "password", "credential", "api-key", "apikey", "jwt", "oidc"}

// shortestSecret is the least that is looked for in values, since a shorter one turns up by chance.
const shortestSecret = 6

// publicHeaders is an object of the headers, without credentials and without any that holds the secret.
func publicHeaders(h map[string][]string, secret string) (events.JSON, error) {
	kept := make(map[string]string, len(h))
	for name, values := range h {
		name, value := strings.ToLower(name), strings.Join(values, ", ")
		credential := slices.ContainsFunc(credentialWords, func(word string) bool { return strings.Contains("-"+name+"-", word) })
		if !credential && (len(secret) < shortestSecret || !strings.Contains(value, secret)) {
			kept[strings.ToValidUTF8(name, "\ufffd")] = strings.ToValidUTF8(value, "\ufffd")
		}
	}
	encoded, err := events.Marshal(kept)
	if len(encoded) > events.MaxHeadersBytes {
		return "", events.Problemf(wire.TooLarge, "headers", "are larger than the limit of %d KiB", events.MaxHeadersBytes>>10).Try("send fewer")
	}
	return events.JSON(encoded), err
}
