package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"html/template"
	"io/fs"
	"net/http"
	"strings"
	"sync"
)

//go:embed assets templates
var files embed.FS

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(wordFuncs()).Funcs(fieldFuncs()).Funcs(standingFuncs()).Funcs(template.FuncMap{
		"asset":       func(name string) string { return Root + "assets/" + assetVersion() + "/" + name },
		"projectPath": projectPath,
	}).ParseFS(files, "templates/*.html"))
})

// assetVersion changes with any asset, which lets a browser keep them all for good.
var assetVersion = sync.OnceValue(func() string {
	hash := sha256.New()
	names, _ := fs.Glob(files, "assets/*") // Embedded files are always readable.
	for _, name := range names {
		content, _ := files.ReadFile(name)
		hash.Write(content)
	}
	return hex.EncodeToString(hash.Sum(nil)[:6])
})

func serveAsset(w http.ResponseWriter, r *http.Request) {
	// In a rolling upgrade, another server's page may ask for another version.
	if r.PathValue("version") == assetVersion() {
		w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	assets, _ := fs.Sub(files, "assets")
	http.ServeFileFS(w, r, assets, r.PathValue("file"))
}

func (v *visit) render(name, title string, data any) error {
	v.Title, v.Data = title, data
	return v.writePage(http.StatusOK, name)
}

// writePage sends nothing unless the whole page could be drawn.
func (v *visit) writePage(status int, name string) error {
	var page bytes.Buffer
	if err := templates().ExecuteTemplate(&page, name, &v.frame); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = page.WriteTo(v.w) // A write fails only if the client has gone.
	return nil
}

// fragment answers a form with a piece of a page.
func (v *visit) fragment(name string, data any) error {
	var html strings.Builder
	if err := templates().ExecuteTemplate(&html, name, data); err != nil {
		return err
	}
	v.writeOutcome(http.StatusOK, outcome{HTML: html.String()})
	return nil
}
