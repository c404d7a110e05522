// Package files mirrors a project's definitions as files: it reads and checks them, pulls them
// from a server's export, and plans the changes that a push makes.
package files

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/userfile"
)

// folder is where a kind of item lives. Settings are one file of that name.
func folder(kind events.ItemKind) string {
	if kind == events.ItemSettings {
		return string(kind)
	}
	return string(kind) + "s"
}

// cutFormat takes the extension off the name of a YAML or JSON file.
func cutFormat(name string) (string, bool) {
	extension := path.Ext(name)
	if slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(extension)) {
		return strings.TrimSuffix(name, extension), true
	}
	return name, false
}

// ignored is true of the files that editors, git and people leave behind, and never of one that pull writes.
func ignored(kind events.ItemKind, relative string) bool {
	name := strings.ToLower(path.Base(relative))
	if name[0] == '.' || name[0] == '#' || strings.HasSuffix(name, "~") {
		return true
	}
	couldBeScript := kind == events.ItemScript && strings.Count(relative, "/") > 1
	return !couldBeScript && (name == "readme" || slices.Contains([]string{".md", ".bak", ".orig", ".rej", ".db", ".ini"}, path.Ext(name)))
}

// pathFor is where an item is written when it has no file yet.
func pathFor(key events.ItemKey) string {
	switch key.Kind {
	case events.ItemSettings:
		return folder(key.Kind) + ".yaml"
	case events.ItemScript:
		return path.Join(folder(key.Kind), key.Name)
	case events.ItemEndpoint:
		route := key.Route()
		name := strings.ToLower(route.Method) + strings.NewReplacer("/", ".", ":", "_").Replace(strings.TrimSuffix(route.Path, "/"))
		if strings.ContainsAny(route.Path, ".:") || route.Path != strings.ToLower(route.Path) {
			name += "-" + string(events.DigestOf([]byte(key.Name))[:8]) // Another route could give the same name.
		}
		return path.Join(folder(key.Kind), name+".yaml")
	}
	return path.Join(folder(key.Kind), key.Name+".yaml")
}

// inlineScripts are the only values that take no variables.
const inlineScripts = "steps.run"

// decode reads the file's data into its Item. The *userfile.File is nil for a script.
func (f *File) decode(shown string, vars userfile.Vars) (file *userfile.File, err error) {
	_, name, _ := strings.Cut(f.Path, "/")
	if f.kind == events.ItemScript {
		source, err := userfile.UTF8(shown, f.data)
		f.Item.Script = &events.ScriptItem{Name: events.SourceName(name), Source: events.PlainScript(string(source))}
		return nil, err
	}
	if _, known := cutFormat(f.Path); !known {
		return nil, &userfile.Error{File: shown, Message: "only .yaml, .yml and .json files belong here; rename it or move it"}
	}
	name, _ = cutFormat(name)
	switch f.kind {
	case events.ItemSettings:
		f.Item.Settings = new(events.DefaultSettings())
		file, err = userfile.ParseFilled(shown, f.data, vars, f.Item.Settings)
	case events.ItemWorkflow:
		f.Item.Workflow = &events.WorkflowItem{Name: events.SourceName(name)}
		file, err = userfile.ParseFilled(shown, f.data, vars, &f.Item.Workflow.WorkflowSpec, inlineScripts)
	case events.ItemEndpoint:
		f.Item.Endpoint = &events.EndpointItem{}
		file, err = userfile.ParseFilled(shown, f.data, vars, f.Item.Endpoint)
	case events.ItemSchedule:
		named := events.ScheduleName(strings.ToLower(path.Base(name)))
		read := &scheduleFile{ScheduleDraft: events.ScheduleDraft{Name: named, Inputs: events.EmptyObject}}
		file, err = userfile.ParseFilled(shown, f.data, vars, read)
		if err == nil && !strings.EqualFold(string(read.Name), string(named)) {
			err = file.ErrorAt("name", fmt.Sprintf("%.80q differs from the file's name; rename one, or leave name out", read.Name))
		}
		read.Name = named
		f.Item.Schedule, f.renamedFrom = &read.ScheduleDraft, events.ScheduleName(strings.ToLower(string(read.RenamedFrom)))
		if err == nil && f.renamedFrom != "" {
			err = events.Within("renamed_from", f.renamedFrom.Check())
		}
	}
	if err == nil && file.Empty() {
		// As settings, a file that a failed copy left empty would reset them all.
		err = file.ErrorAt("", "the file is empty; fill it in or remove it")
	}
	f.usesVars = file != nil && file.Filled
	return file, err
}

// escapeVars returns an item whose file reads back as the given one, although that has text like ${vars.NAME}.
func escapeVars(item events.Item) (escaped events.Item, _ error) {
	encoded, err := events.Marshal(item)
	if err != nil || item.Script != nil || !userfile.HasReference(encoded) {
		return item, err
	}
	err = events.Unmarshal(userfile.Escape(encoded), &escaped)
	for i := 0; err == nil && item.Workflow != nil && i < len(item.Workflow.Steps); i++ {
		escaped.Workflow.Steps[i].Inline = item.Workflow.Steps[i].Inline
	}
	return escaped, err
}

// encodeItem gives a file's content. old is what it holds now, if it exists.
func encodeItem(item events.Item, relative string, old []byte) (data []byte, err error) {
	item, err = escapeVars(item)
	if err != nil {
		return nil, err
	}
	kind := item.Key().Kind
	switch kind {
	case events.ItemScript:
		return []byte(item.Script.Source), nil
	case events.ItemSettings:
		data, err = userfile.Rewrite(relative, old, item.Settings)
	case events.ItemWorkflow:
		data, err = userfile.Rewrite(relative, old, item.Workflow.WorkflowSpec)
	case events.ItemEndpoint:
		data, err = userfile.Rewrite(relative, old, item.Endpoint)
	case events.ItemSchedule:
		data, err = userfile.Rewrite(relative, old, item.Schedule)
	}
	if old != nil {
		return data, err
	}
	up := strings.Repeat("../", strings.Count(relative, "/"))
	return append([]byte("# yaml-language-server: $schema="+up+schemaPath(kind)+"\n"), data...), err
}
