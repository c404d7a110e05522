package secret_test

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/belfry/belfry/hostd/secret"
)

func TestSpellings(t *testing.T) {
	masker := secret.NewMasker([]string{`p"ss w/rd&`, "-----BEGIN\nMIIEvQ\n-----END", "abcdef", "defghi"})
	for text, want := range map[string]string{
		`is p"ss w/rd&!`:                       "is ***!",
		`{"p":"p\"ss w/rd&"}`:                  `{"p":"***"}`,
		"?p=p%22ss+w%2Frd%26":                  "?p=***",
		"/p%22ss%20w%2Frd%26/p%22ss%20w/rd%26": "/***/***",
		"line 2: MIIEvQ":                       "line 2: ***",
		"-----BEGIN\nMIIEvQ\n-----END":         "***",
		"abcdefghi":                            "***",
		"abcdefabcdef":                         "******",
		"abcde, port 80, true":                 "abcde, port 80, true",
		base64.StdEncoding.EncodeToString([]byte("abcdef\n")):   "***Cg==",
		base64.StdEncoding.EncodeToString([]byte("u:abcdef")):   "dTp***Y=",
		base64.StdEncoding.EncodeToString([]byte("bob:abcdef")): "Ym9iOm***g==",
	} {
		if got := masker.String(text); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestBordersBetweenPiecesChangeNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secrets := rapid.SliceOfN(rapid.StringMatching(`[ab]{4,7}`), 1, 3).Draw(t, "secrets")
		pieces := rapid.SliceOfN(rapid.StringMatching(`[ab ]{0,9}`), 0, 12).Draw(t, "pieces")
		masker := secret.NewMasker(secrets)
		stream := masker.Stream()
		var got []byte
		for _, piece := range pieces {
			got = append(got, stream.Next([]byte(piece))...)
		}
		got = append(got, stream.End()...)
		if want := masker.String(strings.Join(pieces, "")); string(got) != want {
			t.Fatalf("in pieces %q, whole %q", got, want)
		}
		for _, value := range secrets {
			if strings.Contains(string(got), value) {
				t.Fatalf("%q shows %q", got, value)
			}
		}
	})
}

func TestOrdinaryTextIsNotHeldBack(t *testing.T) {
	stream := secret.NewMasker([]string{"hunter2"}).Stream()
	if got := string(stream.Next([]byte("working hun"))); got != "working " {
		t.Errorf("got %q", got)
	}
}

func TestJSONStaysValid(t *testing.T) {
	got := secret.NewMasker([]string{"hunter2", "123456", `null`}).JSON([]byte(`{"hunter2":["a \u0068unter2",123456,null,1.50],"ok":true}`))
	if want := `{"***":["a ***","***",null,1.50],"ok":true}`; string(got) != want || !json.Valid(got) {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestEnvFiles(t *testing.T) {
	clean := "# note\nexport A=pa$word#1 # why\n\nB = 'x \"$y\" \\n'\nC=\"one\ntwo \\\"\\$\\\\\\n\" # why\nD=\nE==\n  F=last"
	want := map[string]string{"A": "pa$word#1", "B": `x "$y" \n`, "C": "one\ntwo \"$\\\n", "D": "", "E": "=", "F": "last"}
	for _, text := range []string{clean, "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n")} {
		if got, err := secret.ParseEnv("x.env", []byte(text)); err != nil || !maps.Equal(got, want) {
			t.Errorf("got %q, %v", got, err)
		}
	}
}

func TestBadEnvFilesNameTheLineAndKeepTheSecret(t *testing.T) {
	for _, line := range []string{"hunter2", "A B=hunter2", `A="hunter2`, `A='hunter2'x`, "A: hunter2", "A=hunter2\rB=1"} {
		_, err := secret.ParseEnv("x.env", []byte("OK=1\n\n"+line+"\n"))
		if err == nil || !strings.Contains(err.Error(), "x.env:3") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", line, err)
		}
	}
}

func BenchmarkStream(b *testing.B) {
	stream := secret.NewMasker([]string{"hunter2", "AKIAIOSFODNN7", "correct horse battery"}).Stream()
	piece := []byte(strings.Repeat("2027-01-04 copied /srv/data/archive/chapter.txt\n", 680))
	b.SetBytes(int64(len(piece)))
	for b.Loop() {
		stream.Next(piece)
	}
}
